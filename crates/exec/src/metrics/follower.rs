//! Reads one metric from a log or a file that is still being written.

use std::io::{self, BufRead};
use std::os::unix::fs::FileExt;

use rankwise_jobs::{Metric, Reading, Series, Take};

use super::output::{Completeness, Part, TaskOutput};

/// Following must not take a core from the ranks, so of more new output than this only the end is read.
const MAX_BACKLOG_BYTES: u64 = 16 << 20;
const END_BYTES: u64 = 1 << 20;
/// A file has only grown if this many bytes before the last offset are still the same.
const COMPARED_BYTES: u64 = 4096;

pub(super) struct Follower<'a> {
    metric: &'a Metric,
    /// The values of the resumed attempts, to which `current` goes back if the file is rewritten.
    resumed: Progress,
    current: Progress,
    /// The offset up to which the latest attempt's output has been read, and the bytes before it.
    offset: u64,
    last_bytes: Vec<u8>,
}

#[derive(Clone)]
struct Progress {
    series: Series,
    has_skipped_output: bool,
}

impl<'a> Follower<'a> {
    /// Returns `None` for a metric that is computed from others.
    pub(super) fn new(metric: &'a Metric, output: &TaskOutput) -> Option<Self> {
        let mut resumed = Progress { series: Series::of(metric)?, has_skipped_output: false };
        for part in output.resumed_parts(metric, &resumed.series).unwrap_or_default() {
            let _ = resumed.read(part);
            resumed.series.resume();
        }
        Some(Self { metric, current: resumed.clone(), resumed, offset: 0, last_bytes: Vec::new() })
    }

    pub(super) fn read_new_output(&mut self, output: &TaskOutput) -> io::Result<()> {
        let mut part =
            output.latest_part(self.metric, &self.current.series, Completeness::Partial)?;
        let end = part.bytes.end;
        let is_continued = bytes_before(&part, self.offset).is_ok_and(|it| it == self.last_bytes);
        if is_continued && end <= self.offset {
            return Ok(());
        }
        let last_bytes = bytes_before(&part, end)?;
        if is_continued && self.current.series.reads_lines() {
            part.bytes.start = part.bytes.start.max(self.offset);
            self.current.read(part)?;
        } else {
            // The last values stay if the program is just rewriting the file.
            let mut afresh = self.resumed.clone();
            afresh.read(part)?;
            self.current = afresh;
        }
        self.offset = end;
        self.last_bytes = last_bytes;
        Ok(())
    }

    pub(super) fn reading(&self) -> Reading {
        let mut reading = self.current.series.reading();
        if self.current.has_skipped_output && self.metric.take != Take::Last {
            reading.value = Err("a part of the output has not been read".to_owned());
        }
        reading
    }
}

impl Progress {
    fn read(&mut self, mut part: Part) -> io::Result<()> {
        if part.bytes.end.saturating_sub(part.bytes.start) <= MAX_BACKLOG_BYTES {
            return self.series.read(part.text()?);
        }
        self.has_skipped_output = true;
        if !self.series.reads_lines() {
            return Ok(());
        }
        part.bytes.start = part.bytes.end - END_BYTES;
        let mut text = part.text()?;
        // The first line has lost its start.
        let cut = text.fill_buf()?.iter().position(|byte| b"\r\n".contains(byte));
        match cut {
            Some(length) => text.consume(length),
            None => _ = text.skip_until(b'\n')?,
        }
        self.series.read(text)
    }
}

fn bytes_before(part: &Part, offset: u64) -> io::Result<Vec<u8>> {
    let start = offset.saturating_sub(COMPARED_BYTES);
    let mut bytes = vec![0; (offset - start) as usize];
    part.file.read_exact_at(&mut bytes, start).map(|()| bytes)
}
