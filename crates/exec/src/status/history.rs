//! Combines the attempts of one task into one summary. Nothing here does I/O.

use std::collections::HashSet;
use std::sync::{Arc, Mutex, PoisonError};

use itertools::{Itertools, chain};
use rankwise_jobs::Job;
use rankwise_model::finding::{Code, Entity, Finding, Severity};
use rankwise_model::job::{
    Attempt, AttemptSummary, Batch, Cause, CodeDifference, CodeVersion, JobEdits, State,
};

/// Returns the position of the latest attempt that did not resume from a checkpoint.
pub(crate) fn last_fresh_start(job: &Job, attempts: &[Attempt]) -> usize {
    let starts_afresh = |attempt: &Attempt| {
        let recorded = attempt.start.as_ref().and_then(|start| start.from_checkpoint);
        !recorded.unwrap_or_else(|| job.resumes(true))
    };
    attempts.iter().rposition(starts_afresh).unwrap_or(0)
}

/// Sums the times of the attempts. Returns `None` if an attempt was killed before it could record its time.
fn total_seconds(attempts: &[Attempt]) -> Option<f64> {
    let (latest, earlier) = attempts.split_last()?;
    let launched = earlier.iter().filter(|attempt| attempt.invocation.is_some());
    launched.chain([latest]).map(Attempt::seconds).sum()
}

/// Returns a finding if the attempts from `first` on, whose results are joined, ran different code.
fn code_changed(attempts: &[Attempt], first: usize) -> Option<Finding> {
    let numbered = (1..).zip(attempts).skip(first);
    let codes = numbered.filter_map(|(number, attempt)| {
        Some((number, attempt.invocation.as_ref()?.code.as_ref()?))
    });
    codes.tuple_windows().find_map(|((earlier, old), (later, new)): ((u32, _), _)| {
        let difference = new.differences(old).into_iter().find(CodeDifference::changes_code)?;
        let message = format!(
            "the task resumed from the checkpoint of attempt {earlier} with changed code: {difference}"
        );
        let advice = "The task's metrics and time cover both versions.";
        Some(Finding::new(Severity::Warning, Code::CodeChanged, Entity::Attempt(later), message, advice))
    })
}

/// Returns a finding if the job was edited between the attempts from `first` on.
fn job_changed<'a>(
    attempts: &[Attempt],
    first: usize,
    edits_of: impl Fn(&Attempt) -> Option<&'a JobEdits>,
) -> Option<Finding> {
    let edits =
        edits_of(attempts.last()?).filter(|&latest| edits_of(&attempts[first]) != Some(latest))?;
    let message = format!(
        "the task resumed from a checkpoint that was written before an edit to the job's {}",
        edits.keys.iter().join(", ")
    );
    let advice = "The task's metrics and time cover both versions. To run it from its start, let it end, empty its folder \
                  in the run's checkpoints/, and resume it with --task.";
    let subject = Entity::Attempt(attempts.len() as u32);
    Some(Finding::new(Severity::Warning, Code::CodeChanged, subject, message, advice))
}

/// Returns a finding if the results leave out the attempts before `first`, although a program with
/// restart files of its own may have resumed from them.
fn attempts_left_out(job: &Job, attempts: &[Attempt], first: usize) -> Option<Finding> {
    /// A shorter attempt has failed before it could do work that is worth saving.
    const NOTABLE_SECONDS: f64 = 1.0;
    let has_succeeded = attempts.last()?.end.as_ref()?.outcome.state == State::Succeeded;
    // An attempt that was lost with its node has no time, and may have run for long.
    let may_have_worked = |attempt: &Attempt| {
        attempt.invocation.is_some() && attempt.seconds().is_none_or(|it| it >= NOTABLE_SECONDS)
    };
    if !has_succeeded
        || job.mentions("checkpoint")
        || job.script.is_some()
        || !attempts[..first].iter().any(may_have_worked)
    {
        return None;
    }
    let message =
        "the task's time and metrics are those of this attempt alone, without the earlier ones";
    let advice = "If the program resumes from its own restart files, write them to {checkpoint}.";
    let subject = Entity::Attempt(attempts.len() as u32);
    Some(Finding::new(Severity::Info, Code::AttemptsLeftOut, subject, message, advice))
}

/// Returns the findings about the nodes that have failed the preflight checks of earlier `attempts`.
/// They are warnings now, since the task has moved on.
pub(crate) fn failed_preflights<'a>(
    attempts: impl IntoIterator<Item = &'a Attempt>,
) -> impl Iterator<Item = Finding> {
    let findings = attempts.into_iter().flat_map(|attempt| &attempt.findings);
    let failures = findings.filter(|finding| finding.code == Code::FailedPreflight);
    failures.map(|finding| Finding { severity: Severity::Warning, ..finding.clone() })
}

/// Says why a pending task waits, if it has run in `batch` or in the batches that this one continues.
pub(crate) fn requeued(
    job: &Job,
    batch: &Batch,
    attempts: &[Attempt],
    queued: Option<&Cause>,
) -> Option<Cause> {
    let in_batch = attempts.iter().filter(|attempt| attempt.is_in_or_after(batch)).count() as u32;
    let attempt = batch.header.used_attempts + in_batch + 1;
    let last = attempts.last().filter(|_| in_batch > 0 || batch.header.is_continuation())?;
    let recorded =
        last.end.as_ref().or(last.exit.as_ref()).and_then(|end| end.outcome.cause.clone());
    // A failed preflight check has its number among the attempts, but counts against no limit.
    let is_moved = batch.header.failed_preflights > 0 && in_batch == 0;
    Some(Cause::Requeued {
        after: recorded.unwrap_or(Cause::JobVanished).into(),
        attempt: if is_moved { attempts.len() as u32 + 1 } else { attempt },
        allowed: Some(job.attempts()).filter(|&allowed| !is_moved && attempt <= allowed),
        scheduler_reason: queued.map(ToString::to_string),
    })
}

/// Keeps each code version once, since most of a large sweep's tasks ran the same code.
#[derive(Default)]
pub(crate) struct SharedVersions(Mutex<HashSet<Arc<CodeVersion>>>);

impl SharedVersions {
    fn share(&self, version: CodeVersion) -> Arc<CodeVersion> {
        let mut known = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let shared = known.get(&version).cloned().unwrap_or_else(|| Arc::new(version));
        known.insert(Arc::clone(&shared));
        shared
    }
}

/// Summarizes the last of a task's `attempts`, together with those that it resumed from.
pub(crate) fn summarize<'a>(
    job: &Job,
    mut attempts: Vec<Attempt>,
    versions: &SharedVersions,
    edits_of: impl Fn(&Attempt) -> Option<&'a JobEdits>,
) -> Option<AttemptSummary> {
    let first = last_fresh_start(job, &attempts);
    let seconds = total_seconds(&attempts[first..]);
    let code_changed =
        code_changed(&attempts, first).or_else(|| job_changed(&attempts, first, &edits_of));
    let job_edits = edits_of(attempts.last()?).cloned();
    let left_out = attempts_left_out(job, &attempts, first);
    let Attempt { start, invocation, end, metrics, tool_result, findings, .. } = attempts.pop()?;
    // A later success must not hide that a node is faulty, or that allocation hours were lost.
    let faulty_nodes = failed_preflights(&attempts).collect_vec();
    let earlier_findings = attempts.into_iter().flat_map(|attempt| attempt.findings);
    let lost_work = earlier_findings.filter(|finding| finding.code == Code::NoCheckpoint);
    let (started, hosts) = start.map(|start| (start.at, start.hosts)).unzip();
    Some(AttemptSummary {
        started,
        seconds,
        hosts: hosts.unwrap_or_default(),
        code: invocation.and_then(|invocation| invocation.code).map(|code| versions.share(code)),
        // A task that was killed before its last line has no results, though they may be on record.
        metrics: if end.is_some() { metrics.into_iter().collect() } else { Vec::new() },
        curves: Vec::new(),
        job_edits,
        tool_result,
        findings: chain!(lost_work, code_changed, left_out, findings, faulty_nodes).collect(),
        failure: None,
        progress: None,
    })
}
