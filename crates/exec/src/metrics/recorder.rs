//! Records an attempt's metrics while it runs, and when it ends.

use std::collections::HashMap;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use rankwise_jobs::{Metric, Readings};
use rankwise_model::job::{Attempt, AttemptEvent, MetricProgress};

use super::follower::Follower;
use super::output::{Completeness, LogExtent, TaskOutput};
use crate::fingerprint::Fingerprint;
use crate::job_run::JobRun;

const FOLLOW_INTERVAL: Duration = Duration::from_secs(3);

pub(crate) struct MetricRecorder<'a> {
    output: TaskOutput<'a>,
    /// The metrics' files that existed before the command ran. Another task may have left them.
    earlier_files: HashMap<&'a str, Fingerprint>,
    /// These are made when they are first needed, which for a short task that succeeds is never.
    followers: Option<Vec<(&'a str, Follower<'a>)>>,
    recorded: MetricProgress,
}

impl<'a> MetricRecorder<'a> {
    /// `resumed` has the attempts just before this one, whose work it resumes.
    pub(crate) fn before_launch(
        run: &'a JobRun,
        task: u32,
        number: u32,
        resumed: Vec<Attempt>,
    ) -> Self {
        let output = TaskOutput {
            run,
            task: run.job.task(task),
            number,
            latest: LogExtent::default(),
            resumed,
        };
        let with_files = run.job.metrics.iter().filter(|(_, metric)| metric.file.is_some());
        let earlier_files = with_files
            .filter(|(_, metric)| !output.was_written_by_resumed_attempt(metric))
            .map(|(name, metric)| (name.as_str(), Fingerprint::of(&output.latest_path(metric))))
            .filter(|(_, fingerprint)| !fingerprint.is_empty())
            .collect();
        Self { output, earlier_files, followers: None, recorded: MetricProgress::default() }
    }

    pub(crate) fn log_extent(&mut self) -> &mut LogExtent {
        &mut self.output.latest
    }

    /// Keeps the latest values in the record for as long as `wait` takes.
    pub(crate) fn follow_during<T>(&mut self, wait: impl FnOnce() -> T) -> T {
        if self.output.run.job.metrics.is_empty() {
            return wait();
        }
        let started = Instant::now();
        thread::scope(|scope| {
            let (_waiting, has_ended) = mpsc::channel::<()>();
            // Without the thread, the metrics are still taken at the end.
            let _ = thread::Builder::new().spawn_scoped(scope, move || {
                while has_ended.recv_timeout(FOLLOW_INTERVAL) == Err(RecvTimeoutError::Timeout) {
                    self.record_latest(Some(started.elapsed().as_secs_f64()));
                }
            });
            wait()
        })
    }

    /// Records the values so far. `seconds` is the time for which this attempt has run.
    pub(crate) fn record_latest(&mut self, seconds: Option<f64>) {
        let metrics = &self.output.run.job.metrics;
        let follower = |(name, metric): (&'a String, _)| {
            Some((name.as_str(), Follower::new(metric, &self.output)?))
        };
        let mut followers =
            self.followers.take().unwrap_or_else(|| metrics.iter().filter_map(follower).collect());
        for (name, follower) in &mut followers {
            if !self.is_stale(name, &metrics[*name]) {
                // A file that cannot be read yet is tried again.
                let _ = follower.read_new_output(&self.output);
            }
        }
        let mut readings =
            followers.iter().map(|(name, it)| ((*name).to_owned(), it.reading())).collect();
        self.followers = Some(followers);
        self.compute(&mut readings, seconds);
        self.record(progress(readings));
    }

    /// Reads all output of an attempt that has succeeded. Returns each metric's value, or the finding
    /// that says why it has none.
    pub(crate) fn final_values(&mut self, seconds: Option<f64>) -> Vec<AttemptEvent> {
        let metrics = &self.output.run.job.metrics;
        let mut readings = self
            .output
            .read_all(metrics, Completeness::Complete, |name, metric| self.is_stale(name, metric));
        self.compute(&mut readings, seconds);
        let events = metrics.iter().map(|(name, metric)| match &readings[name].value {
            Ok(value) => AttemptEvent::Metric(name.clone(), *value),
            Err(reason) => AttemptEvent::Finding(self.output.missing_metric(name, metric, reason)),
        });
        let events = events.collect();
        // The events have the values, so a task without curves needs no other file.
        self.record(MetricProgress { values: Vec::new(), ..progress(readings) });
        events
    }

    fn is_stale(&self, name: &str, metric: &Metric) -> bool {
        self.earlier_files
            .get(name)
            .is_some_and(|&earlier| earlier == Fingerprint::of(&self.output.latest_path(metric)))
    }

    fn compute(&self, readings: &mut Readings, seconds: Option<f64>) {
        let TaskOutput { run, task, resumed, .. } = &self.output;
        let launched = resumed.iter().filter(|attempt| attempt.invocation.is_some());
        let total = launched.map(Attempt::seconds).chain([seconds]).sum();
        task.compute_metrics(&run.job.metrics, readings, total);
    }

    fn record(&mut self, progress: MetricProgress) {
        if progress == self.recorded {
            return;
        }
        let TaskOutput { run, task, number, .. } = &self.output;
        match run.record.attempt(task.index, *number).write_metric_progress(&progress) {
            Ok(()) => self.recorded = progress,
            Err(error) => log::debug!("the metrics so far were not recorded: {error}"),
        }
    }
}

/// Returns the values and curves among `readings`. A metric that has diverged is listed without a value.
pub(super) fn progress(readings: Readings) -> MetricProgress {
    let mut progress = MetricProgress::default();
    for (name, reading) in readings {
        if reading.value.is_ok() || reading.has_diverged {
            progress.values.push((name.clone(), reading.value.ok()));
        }
        progress.curves.extend(reading.curve.map(|curve| (name, curve)));
    }
    progress
}
