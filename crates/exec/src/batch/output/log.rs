//! Writes the lines of many ranks into one log, and notes which rank printed each.

use std::fs::File;
use std::io::{self, Seek, Write};

use rankwise_model::job::LogSpan;
use rankwise_record::Log;

pub(crate) struct LogWriter {
    file: File,
    /// `None` where the log has only one rank's lines.
    spans: Option<Log<LogSpan>>,
    last_write: Option<LastWrite>,
    /// Lines that their writers never finished. They go last, where they can be told from whole ones.
    unfinished: Vec<(Option<u32>, Vec<u8>)>,
    failure: Option<io::Error>,
}

#[derive(Clone, Copy)]
struct LastWrite {
    rank: Option<u32>,
    last_byte: u8,
    /// The log's length after it.
    end: u64,
}

impl LogWriter {
    pub(crate) fn new(file: File, spans: Option<Log<LogSpan>>) -> Self {
        Self { file, spans, last_write: None, unfinished: Vec::new(), failure: None }
    }

    /// `rank` is `None` for the launcher's own messages.
    pub(super) fn write(&mut self, rank: Option<u32>, lines: &[u8]) {
        if let Err(error) = self.try_write(rank, lines) {
            self.fail(error);
        }
    }

    fn try_write(&mut self, rank: Option<u32>, lines: &[u8]) -> io::Result<()> {
        let Some(&last_byte) = lines.last() else { return Ok(()) };
        if self.last_write.is_some_and(|last| last.rank != rank && last.last_byte != b'\n') {
            self.end_line()?;
        }
        self.file.write_all(lines)?;
        let mut end = 0;
        if let Some(spans) = &self.spans {
            end = self.file.stream_position()?;
            let start = end.saturating_sub(lines.len() as u64);
            let note =
                |start, rank| spans.append(&LogSpan { start, rank }).map_err(io::Error::other);
            match self.last_write {
                // The srun that starts the staging agents appends to the log too.
                Some(last) if last.end < start => note(last.end, None).and(note(start, rank))?,
                Some(last) if last.rank == rank => {}
                _ => note(start, rank)?,
            }
        }
        self.last_write = Some(LastWrite { rank, last_byte, end });
        Ok(())
    }

    fn end_line(&mut self) -> io::Result<()> {
        self.file.write_all(b"\n")?;
        if let Some(last) = &mut self.last_write {
            last.last_byte = b'\n';
            last.end += 1;
        }
        Ok(())
    }

    pub(super) fn write_at_end(&mut self, rank: Option<u32>, unfinished_line: Vec<u8>) {
        self.unfinished.push((rank, unfinished_line));
    }

    /// The first failure stands.
    pub(super) fn fail(&mut self, error: io::Error) {
        self.failure.get_or_insert(error);
    }

    /// Returns where the unfinished lines begin, if there are any. An error means that the log is not whole.
    pub(super) fn finish(&mut self) -> io::Result<Option<u64>> {
        let mut unfinished_from = None;
        for (rank, line) in std::mem::take(&mut self.unfinished) {
            match unfinished_from {
                None => unfinished_from = Some(self.file.metadata()?.len()),
                Some(_) => self.end_line()?,
            }
            self.try_write(rank, &line)?;
        }
        self.failure.take().map_or(Ok(unfinished_from), Err)
    }
}
