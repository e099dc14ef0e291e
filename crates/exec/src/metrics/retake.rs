//! Takes a task's metrics again from its output, after their definitions have changed.

use std::hash::{DefaultHasher, Hash, Hasher};

use indexmap::IndexMap;
use rankwise_jobs::{Job, Metric, Reading, Readings};
use rankwise_model::finding::{Code, Entity, Finding, Subject};
use rankwise_model::job::{Attempt, AttemptSummary, Curve, MetricProgress, State, TaskStatus};
use serde::{Deserialize, Serialize};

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

/// What an attempt that has ended has under other definitions of the metrics.
#[derive(Serialize, Deserialize)]
struct Retaken {
    /// A value that has diverged is `None`.
    values: Vec<(String, Option<f64>)>,
    curves: Vec<(String, Curve)>,
    findings: Vec<Finding>,
}

/// Gives a task that has run an earlier revision of the job the metrics of the latest. They are kept
/// in the record, so that its output is read only once.
pub(crate) fn bring_up_to_date(run: &JobRun, task: &mut TaskStatus, ran: &Job) -> Result<()> {
    let folder = run.record.attempt(task.index, task.attempts);
    let mut hasher = DefaultHasher::new();
    serde_json::to_string(&run.job.metrics).unwrap_or_default().hash(&mut hasher);
    let key = format!("{:016x}", hasher.finish());
    let has_ended = task.outcome.state.is_final();
    let Some(summary) = &mut task.latest else { return Ok(()) };
    if has_ended && let Some(Retaken { values, curves, findings }) = folder.retaken_metrics(&key) {
        summary.metrics = MetricProgress { values, curves: Vec::new() }.values_or_nan();
        summary.curves = curves;
        summary.findings.retain(|it| it.code != Code::MissingMetric);
        summary.findings.extend(findings);
        return Ok(());
    }
    let before = summary.metrics.clone();
    retake_task(run, task, &ran.metrics)?;
    let Some(summary) = &mut task.latest else { return Ok(()) };
    if ran.edits() != run.job.edits() {
        keep_values_of_other_program(run, summary, before);
    }
    if has_ended {
        let values =
            summary.metrics.iter().map(|(name, it)| (name.clone(), it.is_finite().then_some(*it)));
        let findings = summary.findings.iter().filter(|it| it.code == Code::MissingMetric);
        let retaken = Retaken {
            values: values.collect(),
            curves: summary.curves.clone(),
            findings: findings.cloned().collect(),
        };
        // Someone who may only read the run takes the values again next time.
        let _ = folder.write_retaken_metrics(&key, &retaken);
    }
    Ok(())
}

/// A metric that was edited together with the command may not fit what the earlier command has written.
fn keep_values_of_other_program(
    run: &JobRun,
    summary: &mut AttemptSummary,
    before: Vec<(String, f64)>,
) {
    for (name, value) in before {
        if run.job.metrics.contains_key(&name) && summary.metric(&name).is_none() {
            let subject = Subject::from(Entity::Metric(name.clone()));
            summary.findings.retain(|it| it.code != Code::MissingMetric || it.subject != subject);
            summary.metrics.push((name, value));
        }
    }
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
