//! Runs one task of a submitted batch, inside the job that the scheduler has started for it.

use std::time::{Duration, Instant};

use itertools::Itertools;
use rankwise_jobs::shell;
use rankwise_model::job::{Attempt, Batch, State};
use rankwise_placement::EnvChanges;
use rankwise_record::{JobRecord, exact_name};

use super::attempt::FinishedAttempt;
use super::backend::Backend;
use super::context::{Context, PendingTask};
use super::local_scheduler::{RunEvent, run_tasks};
use super::requeue::queue_next_attempt;
use super::resource_request::ResourceRequest;
use crate::error::{Error, Result};
use crate::job_run::JobRun;
use crate::login::submission::Continuation;
use crate::runs::listing::summarize_if_ended;
use crate::status::owner;

/// Runs one attempt of the task at `position` in the batch, or returns `None` if the task has
/// succeeded before. `on_finished` is called before a requeue, which may end this process.
///
/// # Safety
///
/// The process must have only one thread, since it changes its environment.
pub unsafe fn run_queued_task(
    mut run: JobRun,
    batch_number: u32,
    position: u32,
    on_finished: impl FnOnce(&FinishedAttempt),
) -> Result<Option<FinishedAttempt>> {
    let job_start = Instant::now();
    let no_task =
        || Error::Refused(format!("batch {batch_number} has no task at position {position}"));
    let batch = owner::wait_for_job_id(&run.record, batch_number)?.ok_or_else(no_task)?;
    let header = &batch.header;
    let index = header.tasks.iter().nth(position as usize).ok_or_else(no_task)?;
    let shape = header.shape.ok_or_else(no_task)?;
    run.apply_overrides(header.overrides.clone())?;
    if run.job.task(index).binds_ranks() {
        // SAFETY: the caller guarantees that there is only one thread, and none has been started here.
        unsafe { EnvChanges(header.thread_counts.clone()).apply_to_own_process() };
    }
    let earlier: Vec<_> = run.record.attempt_folders(index).map(|it| it.read()).try_collect()?;
    // A scheduler may requeue a job after its task has succeeded. A success before this batch was opened
    // is one that the user wants to replace.
    let is_recent = |attempt: &&Attempt| {
        attempt.is_in_or_after(&batch) || attempt.end.as_ref().is_some_and(|end| end.at > header.at)
    };
    let last = earlier.last().filter(is_recent);
    if last.is_some_and(Attempt::has_succeeded) {
        return Ok(None);
    }
    check_task_is_ours(&run.record, &batch, index, &earlier)?;

    let backend = Backend::for_batch_job(&run.job, shape)?;
    let context = Context { is_batch_job: true, ..Context::new(&run, batch_number, &backend)? };
    if let Some(time) = run.job.task(index).resources().time {
        context.control.expect_allocation_end(job_start + time.allocated());
    }
    let starts = earlier.iter().filter_map(|attempt| attempt.start.as_ref());
    let attempts_in_batch = starts.filter(|start| start.batch == batch_number).count() as u32;
    // The scheduler enforces a limit of whole minutes, which an administrator may then extend.
    let own_limit = header.limit_s.filter(|seconds| !seconds.is_multiple_of(60));
    let task = PendingTask {
        index,
        request: backend.trim(ResourceRequest::alone(shape)),
        limit: own_limit.map(Duration::from_secs),
        used_attempts: header.used_attempts + attempts_in_batch,
    };
    let mut finished = None;
    run_tasks(&context, [task].into_iter(), &mut |event| {
        if let RunEvent::Finished(attempt) = event {
            finished = Some(*attempt);
        }
    })?;
    if let Some(attempt) = &finished {
        on_finished(attempt);
    }
    if let Some(job) = &context.control.job {
        if let Some(attempt) = finished.as_ref().filter(|attempt| attempt.is_continued) {
            // An attempt of this job that came before has passed its preflight check.
            let failed_preflights =
                if attempts_in_batch == 0 { header.failed_preflights } else { 0 };
            let so_far = Continuation { used_attempts: task.used_attempts, failed_preflights };
            queue_next_attempt(&run, job, &batch, attempt, so_far)?;
        } else if run.record.is_task_cancelled(batch_number, index)
            && finished.as_ref().is_none_or(|attempt| attempt.outcome.state == State::Cancelled)
        {
            // The output is safe now, so the scheduler may show the job as cancelled too.
            let _ = job.cancel();
        }
    }
    summarize_if_ended(&run);
    let stopped = || Error::Failed(format!("task {index} was stopped before it started"));
    finished.ok_or_else(stopped).map(Some)
}

/// Fails if a `resume` has taken the task, or may take it, so that it would run twice.
fn check_task_is_ours(
    record: &JobRecord,
    batch: &Batch,
    task: u32,
    earlier: &[Attempt],
) -> Result<()> {
    let refuse =
        |why: &str| Err(Error::Failed(format!("task {task} is not started because {why}")));
    // sbatch can time out on a job that it did queue.
    if let Some(reason) = &batch.closed {
        return refuse(&format!("its submission was given up: {reason}"));
    }
    if batch.job.is_none() {
        return refuse(&format!(
            "submit was interrupted before it had recorded this job, so status and cancel would \
             not find it. To submit the task again, run: rankwise resume {}",
            shell::quote(&exact_name(record.directory()).to_string_lossy())
        ));
    }
    // An administrator, or the scheduler itself, can requeue a job that has ended.
    if !earlier.is_empty() {
        for number in record.batch_numbers()?.into_iter().filter(|&number| number > batch.number) {
            if record.batch(number)?.is_some_and(|later| later.header.tasks.contains(task)) {
                return refuse("another job has taken it over");
            }
        }
    }
    Ok(())
}
