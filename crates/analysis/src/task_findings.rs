//! The findings that `run` and `status` show for the tasks of a job.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use itertools::Itertools;
use rankwise_model::finding::{Code, Entity, Finding, Severity};
use rankwise_model::hardware::ranges;
use rankwise_model::job::{Cause, FailureKind, Scratch, State, TaskStatus};

use crate::code_versions::CodeVersions;
use crate::failures::{FailedTask, failure_findings, log_advice};

/// Reports a change of code between the tasks, the tasks' own findings, the causes of their
/// failures, and kept scratch directories.
pub fn task_findings(tasks: &[TaskStatus]) -> Vec<Finding> {
    let mut findings = Vec::from_iter(CodeVersions::of(tasks).finding());
    findings.extend(first_of_each_code(tasks));
    findings.extend(failures(tasks));
    findings.extend(never_started(tasks));
    findings.extend(diverged(tasks));
    for task in tasks {
        findings.extend(task.kept_scratch.iter().filter_map(|scratch| kept_scratch(task, scratch)));
    }
    findings
}

/// A bare exit status is in the task's row already, and is worth a finding only if tasks share it.
fn failures(tasks: &[TaskStatus]) -> Vec<Finding> {
    let failed = tasks.iter().filter_map(|task| {
        let subject = Entity::Task(task.index).into();
        Some(FailedTask { index: task.index, subject, failure: task.failure()? })
    });
    let failed = failed.collect_vec();
    match &failed[..] {
        [only] if only.failure.kind == FailureKind::Exit => Vec::new(),
        _ => failure_findings(failed.into_iter()),
    }
}

/// Only the scheduler's log says why a job has ended before it started its task.
fn never_started(tasks: &[TaskStatus]) -> Option<Finding> {
    let cause = Cause::JobEndedBeforeStart;
    let task = tasks.iter().find(|task| task.outcome.cause.as_ref() == Some(&cause))?.index;
    let advice = log_advice(task, None);
    Some(Finding::new(Severity::Warning, Code::FailedTask, Entity::Task(task), cause, advice))
}

/// Names the running tasks that only use up their allocation, since a metric is no number any more.
fn diverged(tasks: &[TaskStatus]) -> Option<Finding> {
    let running = tasks.iter().filter(|task| task.outcome.state == State::Running);
    let diverged = running.filter_map(|task| {
        let (name, _) = task.latest.as_ref()?.metrics.iter().find(|(_, value)| value.is_nan())?;
        Some((task.index, name))
    });
    let (indices, names): (Vec<_>, Vec<_>) = diverged.unzip();
    let subject = first_and_more(*indices.first()?, indices.len() - 1);
    let message = format!(
        "the latest value of {} is not a finite number",
        names.iter().unique().join(" or ")
    );
    let advice = format!(
        "If the computation has diverged, stop it with: rankwise cancel --task {}",
        ranges(indices)
    );
    Some(Finding::new(Severity::Warning, Code::MissingMetric, subject, message, advice))
}

fn first_and_more(task: u32, more: usize) -> Entity {
    if more == 0 { Entity::Task(task) } else { Entity::TaskAndMore { task, more } }
}

/// Returns the first finding of each code, and says in its subject how many more tasks have one.
fn first_of_each_code(tasks: &[TaskStatus]) -> impl Iterator<Item = Finding> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for task in tasks {
        for finding in task.latest.iter().flat_map(|latest| &latest.findings) {
            // Each missing metric and each faulty node is a problem of its own.
            let is_distinct = matches!(finding.code, Code::MissingMetric | Code::FailedPreflight);
            let subject = is_distinct.then_some(&finding.subject);
            // A stall that has ended must not stand for a task that still hangs.
            let severity = (finding.code == Code::Hang).then_some(Reverse(finding.severity));
            groups
                .entry((finding.code.to_string(), subject, severity))
                .or_default()
                .push((task.index, finding));
        }
    }
    groups.into_values().map(|group| {
        let (task, first) = group[0];
        let more = group.iter().map(|(task, _)| task).dedup().count() - 1;
        first.clone().within(first_and_more(task, more))
    })
}

fn kept_scratch(task: &TaskStatus, scratch: &Scratch) -> Option<Finding> {
    let place = format!("{}:{}", scratch.host, scratch.path.display());
    let is_copied = task.outcome.state == State::Succeeded && task.attempts == 1;
    let not_removed = format!("the scratch directory {place} was not removed");
    let (message, advice) = match (scratch.is_deleted_with_job, is_copied) {
        (true, true) => return None,
        (true, false) => (
            format!(
                "the scratch directory {place} may have had output that was not copied back, but it is \
                 private to its job, and Slurm deletes it when that job ends"
            ),
            "To be able to collect such output, set stage.scratch to a directory that outlasts a job.",
        ),
        (false, true) => {
            (not_removed, "The output was copied back, so you can remove the directory.")
        }
        (false, false) => (
            not_removed,
            "Copy its output/ folder before the site wipes the disk, then remove the directory.",
        ),
    };
    let subject = Entity::Task(task.index);
    Some(Finding::new(Severity::Warning, Code::ScratchKept, subject, message, advice))
}
