//! Queues a task's next attempt, from inside the batch job of the attempt that has just ended.

use itertools::Itertools;
use rankwise_jobs::scheduler::OwnJob;
use rankwise_model::finding::{Code, Entity, Finding, Severity};
use rankwise_model::hardware::HostList;
use rankwise_model::job::{AttemptEvent, Batch, JobOverrides, State, TaskList};

use super::attempt::FinishedAttempt;
use crate::error::{Error, Result};
use crate::job_run::JobRun;
use crate::login::submission::Continuation;
use crate::login::submit::Submitter;
use crate::status::job_status::JobStatus;
use crate::status::owner;

/// After this many failed checks in a row, the cause is more likely the job than its nodes.
const MAX_FAILED_PREFLIGHTS: u32 = 5;

/// Queues the attempt that follows `attempt`. `so_far` does not count that one yet.
pub(super) fn queue_next_attempt(
    run: &JobRun,
    job: &OwnJob,
    batch: &Batch,
    attempt: &FinishedAttempt,
    so_far: Continuation,
) -> Result<()> {
    let task = attempt.task;
    log::debug!("queueing the next attempt of task {task}");
    if let Some(nodes) = attempt.failed_nodes() {
        let next = Continuation { failed_preflights: so_far.failed_preflights + 1, ..so_far };
        let advice = "Once there are nodes for the task, run: rankwise resume";
        return move_to_other_nodes(run, job, batch, task, nodes, next)
            .map_err(|error| record_failure(attempt, &error, advice));
    }
    let queued = match job.requeue() {
        Some(requeued) => requeued.map_err(Error::from),
        None => {
            let next =
                Continuation { used_attempts: so_far.used_attempts + 1, failed_preflights: 0 };
            submit_again(run, batch.number, task, next)
        }
    };
    let advice = "To continue from the checkpoint, run: rankwise resume";
    queued.map_err(|error| record_failure(attempt, &error, advice))
}

/// Submits the task as a new job that excludes the `failed` nodes, which a requeued one would not.
fn move_to_other_nodes(
    run: &JobRun,
    job: &OwnJob,
    batch: &Batch,
    task: u32,
    failed: &HostList,
    next: Continuation,
) -> Result<()> {
    if run.job.names_nodes() {
        return Err(Error::Failed(format!("the task is for {failed} alone")));
    }
    let known = run.record.nodes_failed_since(batch.number);
    run.record.add_failed_nodes(failed)?;
    let avoided: HostList = known.0.iter().chain(&failed.0).collect();
    if avoided != known
        && let Err(error) = exclude_from_pending_tasks(run, job, batch.number, &avoided)
    {
        // Each of those tasks checks its own nodes.
        log::debug!("the pending tasks may still get {avoided}: {error}");
    }
    if next.failed_preflights >= MAX_FAILED_PREFLIGHTS {
        return Err(Error::Failed(format!(
            "nodes have failed {MAX_FAILED_PREFLIGHTS} of its preflight checks in a row"
        )));
    }
    let moved = without_nodes(run, &avoided, nodes_per_task(batch))?;
    submit_again(&moved, batch.number, task, next).map_err(|error| {
        Error::Failed(format!("without {}, {error}", moved.job.node_choice().exclude))
    })
}

fn nodes_per_task(batch: &Batch) -> u32 {
    batch.header.shape.map_or(1, |shape| shape.nodes)
}

fn without_nodes(run: &JobRun, nodes: &HostList, needed: u32) -> Result<JobRun> {
    let mut job = run.job.clone();
    job.exclude_nodes(nodes, needed).map_err(Error::Failed)?;
    Ok(JobRun { record: run.record.clone(), job })
}

/// Keeps the run's pending tasks away from `nodes`, unless one would then wait for ever. Tasks that
/// a `resume` has given other resources cannot be judged here, and are left as they are.
fn exclude_from_pending_tasks(
    run: &JobRun,
    job: &OwnJob,
    batch: u32,
    nodes: &HostList,
) -> Result<()> {
    let status = JobStatus::query(run)?;
    let is_pending = |task: u32| status.tasks[task as usize].outcome.state == State::Pending;
    let mut pending = status.active_tasks(is_pending);
    let request_of = |overrides| JobOverrides { exclude: None, ..overrides };
    let own_request = request_of(run.job.overrides().clone());
    pending.retain(|it| {
        it.batch.header.revision == run.job.revision_number()
            && request_of(it.batch.header.overrides.clone()) == own_request
    });
    let Some(needed) = pending.iter().map(|it| nodes_per_task(it.batch)).max() else {
        return Ok(());
    };
    let tasks: TaskList = pending.iter().flat_map(|it| it.tasks.iter()).sorted().collect();
    // Their jobs may exclude nodes that had failed before this one's batch was opened, and others.
    let first_batch = pending.iter().map(|it| it.batch.number).fold(batch, u32::min);
    let excluded = pending.iter().flat_map(|it| &it.batch.header.overrides.exclude);
    let failed = run.record.nodes_failed_since(first_batch);
    let all_avoided = excluded.chain([&failed]).flat_map(|list| &list.0).collect();
    if Submitter::check(&without_nodes(run, &all_avoided, needed)?, &tasks)?.has_found_nodes() {
        let jobs = pending.iter().filter_map(|it| it.batch.job.as_ref()).collect_vec();
        job.scheduler.exclude_from_pending(&jobs, nodes)?;
    }
    Ok(())
}

/// Submits the task as a new job, in the first free batch after `batch`.
fn submit_again(run: &JobRun, batch: u32, task: u32, next: Continuation) -> Result<()> {
    let submitter = Submitter::check(run, &TaskList::from_iter([task]))?.continuing(next);
    let mut number = batch + 1;
    let mut submission = loop {
        match submitter.open(run, number) {
            // Other tasks of the array may have come to the same point, and open a batch too.
            Err(Error::BatchTaken) => number += 1,
            submission => break submission?,
        }
    };
    // The new job is outside its array's throttle, so it keeps to `at-once` by waiting for the others.
    let is_throttled = run.job.at_once.is_some() && next.failed_preflights > 0;
    let earlier_jobs = if is_throttled { active_jobs_before(run, number) } else { Ok(Vec::new()) };
    let earlier_jobs = earlier_jobs.map_err(|error| submission.abort(error))?;
    submitter.after_jobs(earlier_jobs).submit(submission, |_| {})
}

/// Returns the ids of the jobs that hold pending or running tasks of the batches before this one.
fn active_jobs_before(run: &JobRun, batch: u32) -> Result<Vec<String>> {
    let status = JobStatus::query(run)?;
    let mut ids = Vec::new();
    for earlier in status.active_batches().into_iter().filter(|it| it.number < batch) {
        let queued = owner::wait_for_job_id(&run.record, earlier.number)?;
        ids.extend(queued.and_then(|it| it.job).map(|job| job.id));
    }
    Ok(ids)
}

/// Adds the error to the attempt's findings, since nobody reads the scheduler's log.
fn record_failure(attempt: &FinishedAttempt, error: &Error, advice: &str) -> Error {
    let message = format!("the task's next attempt could not be queued: {error}");
    let sentence = message.trim_end_matches('.');
    let finding =
        Finding::new(Severity::Warning, Code::NotRequeued, Entity::Scheduler, sentence, advice);
    let event = AttemptEvent::Finding(finding);
    let _ = attempt.folder.reopen_events().and_then(|events| events.append(&event));
    Error::Failed(message)
}
