//! Takes a task's metrics from what its attempts have printed or written.

use std::fs::File;
use std::io::{self, BufReader, ErrorKind, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use jiff::{SignedDuration, Timestamp};
use rankwise_jobs::{Metric, Task};
use rankwise_model::finding::{Code, Finding, Severity};
use rankwise_model::job::{Attempt, AttemptEvent};

use super::fingerprint::Fingerprint;
use crate::job_run::JobRun;

pub(crate) struct Metrics<'a> {
    run: &'a JobRun,
    task: &'a Task<'a>,
    /// The number of the attempt that takes them.
    attempt: u32,
    /// Each metric's `file` before the command has run. Another task may have left it there.
    before: Vec<Fingerprint>,
}

impl<'a> Metrics<'a> {
    pub(crate) fn before_launch(run: &'a JobRun, task: &'a Task<'a>, attempt: u32) -> Self {
        let mut metrics = Self { run, task, attempt, before: Vec::new() };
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
        let places = self.run.places_of(self.task.index, attempt, None);
        metric
            .file
            .as_ref()
            .map_or(folder.log(), |file| folder.output().join(self.task.render(file, &places)))
    }

    /// Returns each metric's value, or the finding that says why it has none. `continued` are the
    /// attempts just before this one, whose work it went on from. The first `preamble_bytes` of this
    /// attempt's log are not the command's.
    pub(crate) fn take(&self, continued: &[Attempt], preamble_bytes: u64) -> Vec<AttemptEvent> {
        let take = |((name, metric), &before): ((&String, &Metric), &Fingerprint)| {
            let path = self.path(metric, self.attempt);
            let is_stale = !before.is_empty()
                && before == self.fingerprint(metric)
                && !continued.iter().any(|attempt| was_written_during(attempt, &path));
            let taken = if is_stale {
                Ok(Err("its file was there before the task started, and the task did not write it"
                    .to_owned()))
            } else {
                self.text(metric, continued, preamble_bytes)
                    .and_then(|text| metric.take_from(BufReader::new(text)))
            };
            let (why, advice) = match taken {
                Ok(Ok(value)) => return AttemptEvent::Metric(name.clone(), value),
                Ok(Err(why)) if continued.is_empty() => (why, format!("See {}", path.display())),
                Ok(Err(why)) => (
                    why,
                    format!("See {}, and the same file of each earlier attempt", path.display()),
                ),
                Err(error) => (
                    format!("its file cannot be read: {error}"),
                    format!("It was looked for as {}", path.display()),
                ),
            };
            AttemptEvent::Finding(Finding::new(
                Severity::Warning,
                Code::MissingMetric,
                name,
                why,
                advice,
            ))
        };
        self.task.job.metrics.iter().zip(&self.before).map(take).collect()
    }

    /// Joins the attempts' logs or files. An attempt that was stopped may have been cut off inside a
    /// number, so only its whole lines count.
    fn text(
        &self,
        metric: &Metric,
        continued: &[Attempt],
        preamble_bytes: u64,
    ) -> io::Result<Box<dyn Read>> {
        let start_of = |preamble_bytes| if metric.file.is_none() { preamble_bytes } else { 0 };
        let latest = self.path(metric, self.attempt);
        let mut parts: Vec<Box<dyn Read>> = Vec::new();
        for (number, attempt) in (self.attempt - continued.len() as u32..).zip(continued) {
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
                file.seek(SeekFrom::Start(start_of(preamble_bytes)))?;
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
