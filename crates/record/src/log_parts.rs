//! Divides a log into the parts that its ranks have printed, also while it grows.

use std::fs::File;
use std::io::{self, BufRead, BufReader, ErrorKind, Seek, SeekFrom};
use std::ops::Range;
use std::path::PathBuf;

use rankwise_model::job::LogSpan;

/// A position in a log, and in the index of which rank printed what.
pub struct LogParts {
    index: PathBuf,
    index_offset: u64,
    /// The rest of the part at which the last read has stopped.
    current: LogSpan,
}

impl LogParts {
    pub(crate) fn new(index: PathBuf) -> Self {
        Self { index, index_offset: 0, current: LogSpan { start: 0, rank: None } }
    }

    /// Returns false if the task had one rank, or if its launcher did not tell the ranks' output apart.
    pub fn has_ranks(&self) -> bool {
        self.index.exists()
    }

    /// Calls `each` with the rank and the bytes of each part from the last read up to `end`. The index
    /// is opened anew each time, which is what makes NFS show its new lines.
    pub fn read_until(
        &mut self,
        end: u64,
        mut each: impl FnMut(Option<u32>, Range<u64>) -> io::Result<()>,
    ) -> io::Result<()> {
        let mut advance = |current: &mut LogSpan, next: LogSpan| {
            let part = current.start..next.start.max(current.start);
            let rank = std::mem::replace(current, LogSpan { start: part.end, ..next }).rank;
            if part.is_empty() { Ok(()) } else { each(rank, part) }
        };
        match File::open(&self.index) {
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            index => {
                let mut index = BufReader::new(index?);
                index.seek(SeekFrom::Start(self.index_offset))?;
                let mut line = Vec::new();
                while index.read_until(b'\n', &mut line)? > 0 && line.ends_with(b"\n") {
                    match serde_json::from_slice::<LogSpan>(&line) {
                        Ok(next) if next.start > end => break,
                        Ok(next) => advance(&mut self.current, next)?,
                        Err(_) => {}
                    }
                    self.index_offset += line.len() as u64;
                    line.clear();
                }
            }
        }
        let rest = LogSpan { start: end, ..self.current };
        advance(&mut self.current, rest)
    }
}
