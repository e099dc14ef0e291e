//! Extracts a task's metrics from what its attempts have printed or written.

use std::fs::File;
use std::io::{self, BufReader, ErrorKind, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use jiff::{SignedDuration, Timestamp};
use rankwise_jobs::{Metric, Task};
use rankwise_model::finding::{Code, Entity, Finding, Severity};
use rankwise_model::job::{Attempt, AttemptEvent};

use super::fingerprint::Fingerprint;
use crate::job_run::JobRun;

pub(super) struct Metrics<'a> {
    run: &'a JobRun,
    task: &'a Task<'a>,
    /// The number of the current attempt.
    attempt: u32,
    /// The attempts just before the current one, whose work it resumes.
    resumed: Vec<Attempt>,
    /// Each metric's `file` before the command has run. Another task may have left it there.
    before: Vec<Fingerprint>,
    /// The length of the current attempt's log when its command started.
    pub preamble_bytes: u64,
}

impl<'a> Metrics<'a> {
    pub(super) fn before_launch(
        run: &'a JobRun,
        task: &'a Task<'a>,
        attempt: u32,
        resumed: Vec<Attempt>,
    ) -> Self {
        let mut metrics =
            Self { run, task, attempt, resumed, before: Vec::new(), preamble_bytes: 0 };
        metrics.before =
            task.job.metrics.values().map(|metric| metrics.fingerprint(metric)).collect();
        metrics
    }

    fn fingerprint(&self, metric: &Metric) -> Fingerprint {
        match metric.file {
            Some(_) => Fingerprint::of(&self.path(metric, self.attempt)),
            None => Fingerprint::default(),
        }
    }

    fn path(&self, metric: &Metric, attempt: u32) -> PathBuf {
        let folder = self.run.record.attempt(self.task.index, attempt);
        let dirs = self.run.attempt_places(self.task.index, attempt, None);
        metric
            .file
            .as_ref()
            .map_or(folder.log(), |file| folder.output().join(self.task.render(file, &dirs)))
    }

    /// Returns each metric's value, or the finding that says why it has none.
    pub(super) fn extract(&self) -> Vec<AttemptEvent> {
        let metrics = self.task.job.metrics.iter().zip(&self.before);
        metrics.map(|((name, metric), &before)| self.extract_one(name, metric, before)).collect()
    }

    fn extract_one(&self, name: &str, metric: &Metric, before: Fingerprint) -> AttemptEvent {
        let path = self.path(metric, self.attempt);
        let missing = |message: String, advice: String| {
            let subject = Entity::Metric(name.to_owned());
            AttemptEvent::Finding(Finding::new(
                Severity::Warning,
                Code::MissingMetric,
                subject,
                message,
                advice,
            ))
        };
        let earlier_files = if self.resumed.is_empty() {
            ""
        } else {
            ", and the same file of each earlier attempt"
        };
        let see_file = format!("See {}{earlier_files}", path.display());
        let is_stale = !before.is_empty()
            && before == self.fingerprint(metric)
            && !self.resumed.iter().any(|attempt| was_written_during(attempt, &path));
        if is_stale {
            let message = "the metric's file existed before the task, which did not write it";
            return missing(message.to_owned(), see_file);
        }
        match self.text(metric).and_then(|text| metric.take_from(BufReader::new(text))) {
            Ok(Ok(value)) => AttemptEvent::Metric(name.to_owned(), value),
            Ok(Err(message)) => missing(message, see_file),
            Err(error) => missing(
                format!("the metric's file cannot be read: {error}"),
                format!("Check that the command writes {}", path.display()),
            ),
        }
    }

    /// Joins the attempts' logs or files. An attempt that was stopped may have been cut off inside a
    /// number, so only its whole lines count.
    fn text(&self, metric: &Metric) -> io::Result<Box<dyn Read>> {
        let start_of = |preamble_bytes| if metric.file.is_none() { preamble_bytes } else { 0 };
        let latest = self.path(metric, self.attempt);
        let mut parts: Vec<Box<dyn Read>> = Vec::new();
        for (number, attempt) in (self.attempt - self.resumed.len() as u32..).zip(&self.resumed) {
            let path = self.path(metric, number);
            if path == latest || attempt.invocation.is_none() {
                continue;
            }
            let mut file = match File::open(path) {
                Err(error) if error.kind() == ErrorKind::NotFound => continue,
                file => file?,
            };
            let end = match attempt.unfinished_lines_from {
                Some(start) if metric.file.is_none() => start,
                _ => length_of_whole_lines(&mut file)?,
            };
            let start = file.seek(SeekFrom::Start(start_of(attempt.preamble_bytes)))?;
            parts.push(Box::new(file.take(end.saturating_sub(start))));
        }
        match File::open(latest) {
            Err(error) if error.kind() == ErrorKind::NotFound && !parts.is_empty() => {}
            file => {
                let mut file = file?;
                file.seek(SeekFrom::Start(start_of(self.preamble_bytes)))?;
                parts.push(Box::new(file));
            }
        }
        Ok(parts.into_iter().fold(Box::new(io::empty()), |all, part| Box::new(all.chain(part))))
    }
}

/// Tells a file that an earlier attempt has written from one that another task has left.
fn was_written_during(attempt: &Attempt, file: &Path) -> bool {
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
