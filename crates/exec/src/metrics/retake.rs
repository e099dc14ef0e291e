//! Takes a task's metrics again from its output, after their definitions have changed.

use indexmap::IndexMap;
use rankwise_jobs::{Metric, Reading, Readings};
use rankwise_model::finding::{Code, Entity, Subject};
use rankwise_model::job::{Attempt, AttemptSummary, State, TaskStatus};

use super::output::{Completeness, LogExtent, TaskOutput, was_written_during};
use super::recorder::progress;
use crate::error::Result;
use crate::job_run::JobRun;
use crate::status::history::last_fresh_start;

type Metrics = IndexMap<String, Metric>;

/// Returns whether the task's record has a value for `metric` that was taken in the same way.
fn is_recorded(recorded: &Metrics, name: &str, metric: &Metric) -> bool {
    recorded.get(name).is_some_and(|earlier| earlier.is_taken_like(metric))
}

/// Returns whether a task that has `recorded` these metrics must be read again for the `wanted` ones.
pub(crate) fn differ(recorded: &Metrics, wanted: &Metrics) -> bool {
    recorded.len() != wanted.len()
        || wanted.iter().any(|(name, metric)| !is_recorded(recorded, name, metric))
}

/// Replaces the task's `recorded` metrics with the job's present ones.
pub(crate) fn retake_task(run: &JobRun, task: &mut TaskStatus, recorded: &Metrics) -> Result<()> {
    let Some(summary) = &mut task.latest else { return Ok(()) };
    let mut attempts = run.record.attempts(task.index, task.attempts)?;
    attempts.drain(..last_fresh_start(&run.job, &attempts));
    let Some(latest) = attempts.pop() else { return Ok(()) };
    let output = TaskOutput {
        run,
        task: run.job.task(task.index),
        number: task.attempts,
        latest: LogExtent::of(&latest),
        resumed: attempts,
    };
    retake(&output, &latest, recorded, summary);
    if task.outcome.state == State::Failed {
        summary.metrics.clear();
    }
    Ok(())
}

fn retake(output: &TaskOutput, latest: &Attempt, recorded: &Metrics, summary: &mut AttemptSummary) {
    let run = output.run;
    let task = output.task.index;
    let folder = run.record.attempt(task, output.number);
    // A file outside the task's own folders may have been written by another task since.
    let own_folders =
        [folder.path().to_owned(), run.output_of(&folder), run.record.checkpoint(task)];
    let is_stale = |_: &str, metric: &Metric| {
        let path = output.latest_path(metric);
        !own_folders.iter().any(|own| path.starts_with(own))
            && path.exists()
            && !was_written_during(latest, &path)
            && !output.was_written_by_resumed_attempt(metric)
    };
    let (kept, changed): (Metrics, Metrics) =
        run.job.metrics.clone().into_iter().partition(|(name, metric)| {
            !metric.is_computed() && is_recorded(recorded, name, metric)
        });
    let has_succeeded = latest.has_succeeded();
    let completeness = if has_succeeded { Completeness::Complete } else { Completeness::Partial };

    if summary.curves.is_empty() {
        summary.curves = folder.curves();
    }
    let mut readings = output.read_all(&changed, completeness, is_stale);
    readings.extend(recorded_readings(&kept, summary));
    let seconds = summary.seconds.or(summary.progress.map(|it| it.elapsed_seconds));
    output.task.compute_metrics(&changed, &mut readings, seconds);

    let is_about_kept =
        |subject: &Subject| kept.keys().any(|name| *subject == Entity::Metric(name.clone()).into());
    summary.findings.retain(|it| it.code != Code::MissingMetric || is_about_kept(&it.subject));
    for (name, metric) in changed.iter().filter(|_| has_succeeded) {
        let reading = &mut readings[name];
        // A result is a number or is missing.
        reading.has_diverged = false;
        let reason = reading.value.as_ref().err();
        summary.findings.extend(reason.map(|reason| output.missing_metric(name, metric, reason)));
    }
    let progress = progress(readings);
    summary.metrics = progress.values_or_nan();
    summary.curves = progress.curves;
}

fn recorded_readings(metrics: &Metrics, summary: &AttemptSummary) -> Readings {
    let reading = |name: &String| {
        let value = summary.metric(name);
        let curve =
            summary.curves.iter().find(|(own, _)| own == name).map(|(_, curve)| curve.clone());
        let has_diverged = value.is_some_and(f64::is_nan);
        let value = value.filter(|_| !has_diverged).ok_or_else(String::new);
        (name.clone(), Reading { value, has_diverged, curve })
    };
    metrics.keys().map(reading).collect()
}
