//! The logs and files of one task, in which its metrics are.

use std::fs::File;
use std::io::{self, BufRead, BufReader, ErrorKind, Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use jiff::{SignedDuration, Timestamp};
use rankwise_jobs::{Metric, Reading, Readings, Series, Task};
use rankwise_model::finding::{Code, Entity, Finding, Severity};
use rankwise_model::job::Attempt;

use crate::job_run::JobRun;

const STALE_FILE: &str = "the metric's file existed before the task, which did not write it";

pub(super) struct TaskOutput<'a> {
    pub run: &'a JobRun,
    pub task: Task<'a>,
    /// The number of the latest attempt.
    pub number: u32,
    pub latest: LogExtent,
    /// The attempts just before the latest, whose work it resumes.
    pub resumed: Vec<Attempt>,
}

/// The part of an attempt's log that its command has printed in whole lines.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct LogExtent {
    /// The length of the log when the command started.
    pub preamble_bytes: u64,
    pub unfinished_lines_from: Option<u64>,
}

impl LogExtent {
    pub(super) fn of(attempt: &Attempt) -> Self {
        Self {
            preamble_bytes: attempt.preamble_bytes,
            unfinished_lines_from: attempt.unfinished_lines_from,
        }
    }
}

/// One attempt's log or file, and the bytes of it that count.
pub(super) struct Part {
    pub file: File,
    pub bytes: Range<u64>,
}

/// Whether the latest attempt has written all that it meant to.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Completeness {
    Complete,
    /// The attempt runs or was stopped. It may have been cut off inside a number, so only whole lines count.
    Partial,
}

impl Part {
    pub(super) fn text(&mut self) -> io::Result<impl BufRead> {
        self.file.seek(SeekFrom::Start(self.bytes.start))?;
        Ok(BufReader::new((&self.file).take(self.bytes.end.saturating_sub(self.bytes.start))))
    }
}

impl TaskOutput<'_> {
    pub(super) fn latest_path(&self, metric: &Metric) -> PathBuf {
        self.path(metric, self.number)
    }

    fn path(&self, metric: &Metric, attempt: u32) -> PathBuf {
        let folder = self.run.record.attempt(self.task.index, attempt);
        let Some(file) = &metric.file else { return folder.log() };
        folder
            .output()
            .join(self.task.render(file, &self.run.attempt_places(self.task.index, attempt, None)))
    }

    pub(super) fn latest_part(
        &self,
        metric: &Metric,
        series: &Series,
        completeness: Completeness,
    ) -> io::Result<Part> {
        self.part(metric, series, self.number, self.latest, completeness)
    }

    /// Opens the logs or files of the attempts that the latest one resumes, the oldest first.
    pub(super) fn resumed_parts(&self, metric: &Metric, series: &Series) -> io::Result<Vec<Part>> {
        let mut parts = Vec::new();
        for (number, attempt) in (self.number - self.resumed.len() as u32..).zip(&self.resumed) {
            if attempt.invocation.is_none() || self.path(metric, number) == self.latest_path(metric)
            {
                continue;
            }
            match self.part(metric, series, number, LogExtent::of(attempt), Completeness::Partial) {
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                part => parts.push(part?),
            }
        }
        Ok(parts)
    }

    fn part(
        &self,
        metric: &Metric,
        series: &Series,
        attempt: u32,
        log: LogExtent,
        completeness: Completeness,
    ) -> io::Result<Part> {
        let path = self.path(metric, attempt);
        // Opening a FIFO would take data that is meant for the program's own reader.
        if !path.metadata()?.is_file() {
            return Err(io::Error::other("it is not a regular file"));
        }
        let mut file = File::open(path)?;
        let extent = if metric.file.is_none() { log } else { LogExtent::default() };
        let end = match extent.unfinished_lines_from {
            _ if completeness == Completeness::Complete || !series.reads_lines() => {
                file.metadata()?.len()
            }
            Some(start) => start,
            None => length_of_whole_lines(&mut file)?,
        };
        Ok(Part { file, bytes: extent.preamble_bytes..end })
    }

    /// Reads all of the output for each of `metrics`. `is_stale` tells whether a metric's file is one
    /// that the task has not written.
    pub(super) fn read_all(
        &self,
        metrics: &IndexMap<String, Metric>,
        completeness: Completeness,
        is_stale: impl Fn(&str, &Metric) -> bool,
    ) -> Readings {
        let read = |(name, metric): (&String, &Metric)| {
            let series = Series::of(metric)?;
            let reading = if is_stale(name, metric) {
                Reading::missing(STALE_FILE.to_owned())
            } else {
                self.read(metric, series, completeness).unwrap_or_else(|error| {
                    Reading::missing(format!("the metric's file cannot be read: {error}"))
                })
            };
            Some((name.clone(), reading))
        };
        metrics.iter().filter_map(read).collect()
    }

    fn read(
        &self,
        metric: &Metric,
        mut series: Series,
        completeness: Completeness,
    ) -> io::Result<Reading> {
        let mut resumed = self.resumed_parts(metric, &series)?;
        for part in &mut resumed {
            match series.read(part.text()?) {
                // The attempt was stopped while it wrote its JSON document.
                Err(error) if error.kind() == ErrorKind::UnexpectedEof => {}
                read => read?,
            }
            series.resume();
        }
        match self.latest_part(metric, &series, completeness) {
            Err(error) if error.kind() == ErrorKind::NotFound && !resumed.is_empty() => {}
            part => series.read(part?.text()?)?,
        }
        Ok(series.reading())
    }

    pub(super) fn was_written_by_resumed_attempt(&self, metric: &Metric) -> bool {
        let path = self.latest_path(metric);
        self.resumed.iter().any(|attempt| was_written_during(attempt, &path))
    }

    /// Returns the finding for a metric that has no value, for this reason.
    pub(super) fn missing_metric(&self, name: &str, metric: &Metric, reason: &str) -> Finding {
        let path = self.latest_path(metric);
        let advice = if metric.is_computed() {
            "Check the metric's formula, and the values that it uses.".to_owned()
        } else if !path.exists() && self.resumed.is_empty() {
            format!("Check that the command writes {}", path.display())
        } else {
            let earlier = if self.resumed.is_empty() {
                ""
            } else {
                ", and the same file of each earlier attempt"
            };
            format!("See {}{earlier}", path.display())
        };
        Finding::new(
            Severity::Warning,
            Code::MissingMetric,
            Entity::Metric(name.to_owned()),
            reason,
            advice,
        )
    }
}

/// Tells a file that an attempt has written from one that another task has left.
pub(super) fn was_written_during(attempt: &Attempt, file: &Path) -> bool {
    // The kernel stamps files with a clock that lags by up to one tick.
    const CLOCK_TICK: SignedDuration = SignedDuration::from_millis(10);
    let modified = file.metadata().and_then(|metadata| metadata.modified()).ok();
    let modified = modified.and_then(|time| Timestamp::try_from(time).ok());
    modified.zip(attempt.start.as_ref()).is_some_and(|(modified, start)| {
        modified >= start.at - CLOCK_TICK
            && attempt.end.as_ref().is_none_or(|end| modified <= end.at)
    })
}

fn length_of_whole_lines(file: &mut File) -> io::Result<u64> {
    const BLOCK: u64 = 64 << 10;
    let mut end = file.metadata()?.len();
    let mut block = Vec::new();
    while end > 0 {
        let start = file.seek(SeekFrom::Start(end.saturating_sub(BLOCK)))?;
        block.clear();
        file.take(end - start).read_to_end(&mut block)?;
        end = start;
        if let Some(last) = block.iter().rposition(|byte| b"\r\n".contains(byte)) {
            end += last as u64 + 1;
            break;
        }
    }
    Ok(end)
}
