//! Stops a run, or some of its tasks, without losing its output.
//!
//! After `scancel`, a job has only Slurm's `KillWait` (30 s by default) to copy its output back. So
//! the tasks are asked to stop, and each job cancels itself once its output is safe.

use std::thread;
use std::time::Duration;

use itertools::Itertools;
use rankwise_jobs::scheduler::{self, CancelMode};
use rankwise_model::job::{QueuedJob, State, TaskList, TaskStatus};
use rankwise_record::JobRecord;

use crate::error::{Error, Result};
use crate::job_run::JobRun;
use crate::status::job_status::{ActiveTasks, JobStatus};
use crate::status::wait::wait_for_tasks;

/// The pauses between the tries to take pending tasks out of the queue.
const RETRY_PAUSES: [Duration; 4] = [
    Duration::from_millis(200),
    Duration::from_secs(1),
    Duration::from_secs(3),
    Duration::from_secs(8),
];
const WHAT_HAPPENS_NEXT: &str = "The request is recorded: running tasks will stop by themselves, and pending ones as they start.";

/// Returns once none of the `chosen` tasks is left running. Until then, `on_waiting` is called with each
/// status.
pub fn cancel<'a>(
    run: &'a JobRun,
    chosen: &TaskList,
    mut on_waiting: impl FnMut(&JobStatus),
) -> Result<JobStatus<'a>> {
    cancel_pending_tasks(run, chosen, &mut on_waiting)?;
    wait_for_tasks(run, chosen, |status| {
        // A task may have requeued itself just before it was asked to stop.
        let has_new_batch =
            !status.active_tasks(|task| chosen.contains(task)).iter().all(is_requested);
        if has_new_batch || pending_tasks(status, chosen).next().is_some() {
            let _ = request_stop(status, chosen);
        }
        on_waiting(status);
    })
}

/// Asks the tasks to stop, and returns once none is pending in the scheduler's queue. A running task
/// may need long to save its output, but a pending one has no reason to stay.
fn cancel_pending_tasks(
    run: &JobRun,
    chosen: &TaskList,
    on_waiting: &mut impl FnMut(&JobStatus),
) -> Result<()> {
    let mut status = JobStatus::query(run)?;
    let mut refusal = None;
    for pause in RETRY_PAUSES {
        refusal = request_stop(&status, chosen)?;
        if pending_jobs(&status, chosen).is_empty() {
            return Ok(());
        }
        on_waiting(&status);
        thread::sleep(pause);
        status.refresh()?;
    }
    let jobs = match pending_jobs(&status, chosen)[..] {
        [] => return request_stop(&status, chosen).map(drop),
        [job] => format!("job {job}"),
        [job, ref others @ ..] => format!("job {job} (and {} more)", others.len()),
    };
    let refusal = refusal.map(|error| format!(": {error}")).unwrap_or_default();
    Err(Error::Failed(format!(
        "the scheduler keeps {jobs} pending although it was asked to cancel it{refusal}. \
         {WHAT_HAPPENS_NEXT}"
    )))
}

fn pending_tasks<'a>(
    status: &'a JobStatus,
    chosen: &TaskList,
) -> impl Iterator<Item = &'a TaskStatus> {
    status
        .tasks
        .iter()
        .filter(|task| task.outcome.state == State::Pending && chosen.contains(task.index))
}

/// Returns the scheduler's ids of the pending tasks.
fn pending_jobs<'a>(status: &'a JobStatus, chosen: &TaskList) -> Vec<&'a str> {
    pending_tasks(status, chosen).filter_map(|task| task.job.as_deref()).collect()
}

fn is_requested(active: &ActiveTasks) -> bool {
    active.tasks.iter().all(|task| active.batch.has_cancelled(task))
}

fn record_request(record: &JobRecord, active: &ActiveTasks, is_whole_run: bool) -> Result<()> {
    if !is_requested(active) {
        record.request_cancel_of(active.batch.number, &active.tasks)?;
    }
    if is_whole_run {
        record.request_cancel(active.batch.number)?;
    }
    Ok(())
}

/// Returns the batch's job, or those of its elements that are to be stopped.
fn jobs_to_stop(active: &ActiveTasks, is_whole_run: bool) -> Vec<QueuedJob> {
    match &active.batch.job {
        Some(job) if !is_whole_run => {
            active.array_indices.iter().map(|&index| scheduler::element_of(job, index)).collect()
        }
        job => job.iter().cloned().collect(),
    }
}

/// Asks the active batches to stop, and returns the scheduler's refusal, if any. A refusal is no
/// failure yet, since the scheduler also refuses to signal a job that has just ended.
fn request_stop(status: &JobStatus, chosen: &TaskList) -> Result<Option<scheduler::Error>> {
    let active = status.active_tasks(|task| chosen.contains(task));
    let is_whole_run = chosen.len() == status.tasks.len();
    let mut record_error = None;
    for tasks in &active {
        // A scheduler's job is signalled too, so it stops even if the record cannot be written.
        if let Err(error) = record_request(&status.run.record, tasks, is_whole_run)
            && tasks.batch.job.is_none()
        {
            record_error.get_or_insert(error);
        }
    }
    if let Some(error) = record_error {
        return Err(error);
    }
    // The last array is cancelled first, since it may be waiting for the one before it to end.
    let jobs =
        active.iter().rev().flat_map(|tasks| jobs_to_stop(tasks, is_whole_run)).collect_vec();
    // A user's own script is written for scancel, and its traps get the time that they would have.
    let modes = match status.run.job.script {
        Some(_) => &[CancelMode::Immediate][..],
        None => &[CancelMode::PendingOnly, CancelMode::Graceful],
    };
    let mut refusal = None;
    for (kind, jobs) in jobs.iter().into_group_map_by(|job| job.scheduler) {
        for &mode in modes {
            refusal = refusal.or(scheduler::of(kind).cancel(&jobs, mode).err());
        }
    }
    match refusal {
        Some(error) if status.scheduler_warning.is_some() => {
            Err(Error::Failed(format!("{error}. {WHAT_HAPPENS_NEXT}")))
        }
        refusal => Ok(refusal),
    }
}
