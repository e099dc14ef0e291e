//! Stops a run without losing its output.
//!
//! `scancel` would leave a job only KillWait to copy in. So tasks are asked to stop, and each job
//! cancels itself when its output is safe.

use std::thread;
use std::time::Duration;

use itertools::Itertools;
use rankwise_jobs::scheduler::{self, CancelMode};
use rankwise_model::job::State;

use crate::error::{Error, Result};
use crate::job_run::JobRun;
use crate::status::job_status::JobStatus;

/// Between the tries to take pending tasks out of the queue.
const PAUSES: [Duration; 4] = [
    Duration::from_millis(200),
    Duration::from_secs(1),
    Duration::from_secs(3),
    Duration::from_secs(8),
];
const OUTLOOK: &str = "running tasks will stop by themselves, and waiting ones as they start";

/// Returns when no task is left running. `on_waiting` hears how the run stands until then.
pub fn cancel<'a>(
    run: &'a JobRun,
    mut on_waiting: impl FnMut(&JobStatus),
) -> Result<JobStatus<'a>> {
    cancel_queued_tasks(run, &mut on_waiting)?;
    JobStatus::wait(run, .., |survey| {
        // A task may have queued itself again just before.
        let is_new = survey.active_batches().iter().any(|batch| !batch.is_cancelled);
        if is_new || survey.tasks.iter().any(|task| task.outcome.state == State::Pending) {
            let _ = ask_to_stop(survey);
        }
        on_waiting(survey);
    })
}

/// Asks all tasks to stop, and returns when none is left in the scheduler's queue. A running task
/// may need long to save its output, but a pending one has no reason to stay.
fn cancel_queued_tasks(run: &JobRun, on_waiting: &mut impl FnMut(&JobStatus)) -> Result<()> {
    let mut survey = JobStatus::take(run)?;
    let mut refusal = None;
    for pause in PAUSES {
        refusal = ask_to_stop(&survey)?;
        if queued_jobs(&survey).is_empty() {
            return Ok(());
        }
        on_waiting(&survey);
        thread::sleep(pause);
        survey = JobStatus::take(run)?;
    }
    let jobs = queued_jobs(&survey);
    let Some(job) = jobs.first() else { return ask_to_stop(&survey).map(drop) };
    let more =
        if jobs.len() > 1 { format!(" (and {} more)", jobs.len() - 1) } else { String::new() };
    let cause = refusal.map(|error| format!(": {error}")).unwrap_or_default();
    Err(Error::Failed(format!(
        "the scheduler keeps job {job}{more} pending although it was told to cancel it{cause}; \
         {OUTLOOK}"
    )))
}

/// The scheduler's names for the tasks that are pending in its queue.
fn queued_jobs<'a>(survey: &'a JobStatus) -> Vec<&'a str> {
    let pending = survey.tasks.iter().filter(|task| task.outcome.state == State::Pending);
    pending.filter_map(|task| task.job.as_deref()).collect()
}

/// The value is the scheduler's refusal, if any. That is no failure yet, since it also refuses to
/// signal a job that has just ended.
fn ask_to_stop(survey: &JobStatus) -> Result<Option<scheduler::Error>> {
    let active = survey.active_batches();
    let marked =
        active.iter().map(|batch| survey.run.record.request_cancel(batch.number)).collect_vec();
    // A scheduler's jobs get a signal as well, so they stop also when the record cannot be written.
    if let Some((_, Err(error))) =
        active.iter().zip(marked).find(|(batch, marked)| batch.job.is_none() && marked.is_err())
    {
        return Err(error.into());
    }
    // The last first: an array may be waiting for the one before it to end.
    let jobs = active.iter().rev().filter_map(|batch| batch.job.as_ref());
    let asked =
        jobs.into_group_map_by(|job| job.scheduler).into_iter().try_for_each(|(kind, jobs)| {
            let mut signals = [CancelMode::PendingOnly, CancelMode::Graceful].into_iter();
            signals.try_for_each(|signal| scheduler::of(kind).cancel(&jobs, signal))
        });
    let is_scheduler_silent = !survey.findings.is_empty();
    match asked {
        Err(error) if is_scheduler_silent => Err(Error::Failed(format!("{error}; {OUTLOOK}"))),
        asked => Ok(asked.err()),
    }
}
