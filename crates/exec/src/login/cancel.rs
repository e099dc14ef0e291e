//! Stops a run without losing its output.
//!
//! After `scancel`, a job has only Slurm's `KillWait` (30 s by default) to copy its output back. So
//! the tasks are asked to stop, and each job cancels itself once its output is safe.

use std::thread;
use std::time::Duration;

use itertools::Itertools;
use rankwise_jobs::scheduler::{self, CancelMode};
use rankwise_model::job::State;

use crate::error::{Error, Result};
use crate::job_run::JobRun;
use crate::status::job_status::JobStatus;
use crate::status::wait::wait_for_tasks;

/// The pauses between the tries to take pending tasks out of the queue.
const RETRY_PAUSES: [Duration; 4] = [
    Duration::from_millis(200),
    Duration::from_secs(1),
    Duration::from_secs(3),
    Duration::from_secs(8),
];
const WHAT_HAPPENS_NEXT: &str = "The request is recorded: running tasks will stop by themselves, and pending ones as they start.";

/// Returns once no task is left running. Until then, `on_waiting` is called with each status.
pub fn cancel(run: &JobRun, mut on_waiting: impl FnMut(&JobStatus)) -> Result<JobStatus<'_>> {
    cancel_pending_tasks(run, &mut on_waiting)?;
    wait_for_tasks(run, &(0..run.job.task_count()).collect(), |status| {
        // A task may have requeued itself just before it was asked to stop.
        let has_new_batch = status.active_batches().iter().any(|batch| !batch.is_cancelled);
        if has_new_batch || status.tasks.iter().any(|task| task.outcome.state == State::Pending) {
            let _ = request_stop(status);
        }
        on_waiting(status);
    })
}

/// Asks all tasks to stop, and returns once none is pending in the scheduler's queue. A running task
/// may need long to save its output, but a pending one has no reason to stay.
fn cancel_pending_tasks(run: &JobRun, on_waiting: &mut impl FnMut(&JobStatus)) -> Result<()> {
    let mut status = JobStatus::query(run)?;
    let mut refusal = None;
    for pause in RETRY_PAUSES {
        refusal = request_stop(&status)?;
        if pending_jobs(&status).is_empty() {
            return Ok(());
        }
        on_waiting(&status);
        thread::sleep(pause);
        status.refresh()?;
    }
    let jobs = match pending_jobs(&status)[..] {
        [] => return request_stop(&status).map(drop),
        [job] => format!("job {job}"),
        [job, ref others @ ..] => format!("job {job} (and {} more)", others.len()),
    };
    let refusal = refusal.map(|error| format!(": {error}")).unwrap_or_default();
    Err(Error::Failed(format!(
        "the scheduler keeps {jobs} pending although it was asked to cancel it{refusal}. \
         {WHAT_HAPPENS_NEXT}"
    )))
}

/// Returns the scheduler's ids of the pending tasks.
fn pending_jobs<'a>(status: &'a JobStatus) -> Vec<&'a str> {
    let pending = status.tasks.iter().filter(|task| task.outcome.state == State::Pending);
    pending.filter_map(|task| task.job.as_deref()).collect()
}

/// Asks the active batches to stop, and returns the scheduler's refusal, if any. A refusal is no
/// failure yet, since the scheduler also refuses to signal a job that has just ended.
fn request_stop(status: &JobStatus) -> Result<Option<scheduler::Error>> {
    let active = status.active_batches();
    let mut record_error = None;
    for batch in &active {
        // A scheduler's job is signalled too, so it stops even if the record cannot be written.
        if let Err(error) = status.run.record.request_cancel(batch.number)
            && batch.job.is_none()
        {
            record_error.get_or_insert(error);
        }
    }
    if let Some(error) = record_error {
        return Err(error.into());
    }
    // The last array is cancelled first, since it may be waiting for the one before it to end.
    let jobs = active.iter().rev().filter_map(|batch| batch.job.as_ref());
    // A user's own script is written for scancel, and its traps get the time that they would have.
    let modes = match status.run.job.script {
        Some(_) => &[CancelMode::Immediate][..],
        None => &[CancelMode::PendingOnly, CancelMode::Graceful],
    };
    let mut refusal = None;
    for (kind, jobs) in jobs.into_group_map_by(|job| job.scheduler) {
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
