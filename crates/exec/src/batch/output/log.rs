//! Writes the lines of many ranks into one log, and records which rank printed each.

use std::fs::File;
use std::io::{self, Seek, Write};

use rankwise_model::job::LogSpan;
use rankwise_record::Log;

pub(crate) struct LogWriter {
    file: File,
    /// The index of which rank printed what, unless the log has only one rank's lines.
    spans: Option<Log<LogSpan>>,
    last_write: Option<LastWrite>,
    /// Lines that their writers never finished. They go last, where they can be told from whole ones.
    unfinished: Vec<(Option<u32>, Vec<u8>)>,
    error: Option<io::Error>,
}

#[derive(Clone, Copy)]
struct LastWrite {
    rank: Option<u32>,
    last_byte: u8,
    /// The log's length after the write.
    end: u64,
}

impl LogWriter {
    pub(crate) fn new(file: File, spans: Option<Log<LogSpan>>) -> Self {
        Self { file, spans, last_write: None, unfinished: Vec::new(), error: None }
    }

    /// Returns new descriptors of the log and of the index. Flushing the index last makes it cover the log.
    pub(super) fn duplicate_files(&self) -> Vec<File> {
        let spans = self.spans.iter().map(Log::duplicate);
        [self.file.try_clone()].into_iter().chain(spans).flatten().collect()
    }

    /// Appends `lines`. `rank` is `None` for the launcher's own messages.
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
            let start_span =
                |start, rank| spans.append(&LogSpan { start, rank }).map_err(io::Error::other);
            match self.last_write {
                // The srun that starts the staging agents appends to the log too.
                Some(last) if last.end < start => {
                    start_span(last.end, None).and(start_span(start, rank))?
                }
                Some(last) if last.rank == rank => {}
                _ => start_span(start, rank)?,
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

    /// Marks the log as incomplete. Only the first error is kept.
    pub(super) fn fail(&mut self, error: io::Error) {
        self.error.get_or_insert(error);
    }

    /// Writes the unfinished lines and returns their offset. Fails if the log is incomplete.
    pub(super) fn finish(&mut self) -> io::Result<Option<u64>> {
        let mut unfinished_from = None;
        for (rank, line) in std::mem::take(&mut self.unfinished) {
            match unfinished_from {
                None => unfinished_from = Some(self.file.metadata()?.len()),
                Some(_) => self.end_line()?,
            }
            self.try_write(rank, &line)?;
        }
        self.error.take().map_or(Ok(unfinished_from), Err)
    }
}
