//! One task of a submitted batch, inside the job that the scheduler has started for it.

use std::time::{Duration, Instant};

use itertools::Itertools;
use rankwise_jobs::scheduler::OwnJob;
use rankwise_model::finding::{Code, Finding, Severity};
use rankwise_model::job::{AttemptEvent, Batch, State};
use rankwise_record::JobRecord;

use super::attempt::lifecycle::Finished;
use super::backend::Backend;
use super::context::{Context, PendingTask};
use super::local_scheduler::{Event, drive};
use super::resource_request::ResourceRequest;
use crate::error::{Error, Result};
use crate::job_run::JobRun;
use crate::login::submit::Submitter;
use crate::status::owner;

/// A `submit` that has shown no heartbeat for so long has been interrupted.
const SUBMIT_TIMEOUT: Duration = Duration::from_secs(10);

/// `None` if it has succeeded before. `on_finished` hears of it before it is queued again, which
/// may end this process.
pub fn run_queued_task(
    mut run: JobRun,
    batch: u32,
    position: u32,
    on_finished: impl FnOnce(&Finished),
) -> Result<Option<Finished>> {
    let begun = Instant::now();
    let known = batch_once_queued(&run.record, batch)?;
    let task = known.as_ref().and_then(|batch| {
        Some((batch, batch.header.tasks.iter().nth(position as usize)?, batch.header.shape?))
    });
    let (known, index, shape) = task.ok_or_else(|| {
        Error::Refused(format!("batch {batch} has no task at position {position}"))
    })?;
    run.job.apply_overrides(known.header.overrides.clone()).map_err(Error::Refused)?;
    let folders = (1..).map(|number| run.record.attempt(index, number));
    let earlier = folders.take_while(|folder| folder.path().exists()).map(|folder| folder.read());
    let earlier: Vec<_> = earlier.collect::<std::result::Result<_, _>>()?;
    // A scheduler may queue a job again after its task has succeeded.
    let last_end = earlier.last().and_then(|attempt| attempt.end.as_ref());
    if last_end.is_some_and(|end| end.outcome.state == State::Succeeded) {
        return Ok(None);
    }
    // sbatch can time out on a job that it did queue; by now a resume may have the task.
    if let Some(why) = &known.closed {
        return Err(Error::Failed(format!("task {index} was given up: {why}")));
    }
    if known.job.is_none() {
        return Err(Error::Failed(format!(
            "task {index} is not started: submit was interrupted before it had recorded this job, so \
             status and cancel would not find it; rankwise resume submits the task again"
        )));
    }
    if !earlier.is_empty() && is_in_later_batch(&run.record, batch, index)? {
        return Err(Error::Failed(format!(
            "task {index} is not started, since another job has taken it over"
        )));
    }
    let starts = earlier.iter().filter_map(|attempt| attempt.start.as_ref());
    let used_attempts =
        known.header.used_attempts + starts.filter(|start| start.batch == batch).count() as u32;

    let backend = Backend::for_batch_job(&run.job, shape)?;
    let mut context = Context { is_batch_job: true, ..Context::new(&run, batch, &backend)? };
    context.control.expected_end =
        run.job.task(index).resources().time.map(|time| begun + time.allocated());
    let assignment = PendingTask {
        index,
        request: backend.trim(ResourceRequest::alone(shape)),
        // A limit of whole minutes is the scheduler's to keep, and an administrator's to extend.
        limit: known
            .header
            .limit_s
            .filter(|seconds| !seconds.is_multiple_of(60))
            .map(Duration::from_secs),
        used_attempts,
    };
    let mut finished = None;
    drive(&context, [assignment].into_iter(), &mut |event| {
        if let Event::Finished(task) = event {
            finished = Some(task.clone());
        }
    })?;
    finished.as_ref().map(on_finished);
    if let Some(job) = &context.control.job {
        if let Some(task) = finished.as_ref().filter(|task| task.is_continued) {
            queue_again(&run, job, known, index, used_attempts + 1)
                .map_err(|error| not_queued_again(task, &error))?;
        } else if run.record.is_cancelled(batch)
            && finished.as_ref().is_none_or(|task| task.outcome.state == State::Cancelled)
        {
            // So that the scheduler has it as cancelled too, now that the output is safe.
            let _ = job.cancel();
        }
    }
    finished
        .map(Some)
        .ok_or_else(|| Error::Failed(format!("task {index} was stopped before it started")))
}

/// Reads the batch. A job can start before `submit` has recorded its id, so this waits for that id
/// for as long as `submit` shows that it lives.
fn batch_once_queued(record: &JobRecord, number: u32) -> Result<Option<Batch>> {
    let mut last_heartbeat = None;
    let mut heard = Instant::now();
    loop {
        let Some(batch) = record.batch(number)? else { return Ok(None) };
        if last_heartbeat.replace(batch.heartbeat) != Some(batch.heartbeat) {
            heard = Instant::now();
        }
        let is_settled = batch.job.is_some() || batch.closed.is_some();
        if is_settled || heard.elapsed() > SUBMIT_TIMEOUT || !owner::lives(&batch) {
            // A `submit` that has just ended may have recorded the id as its last act.
            return Ok(if is_settled { Some(batch) } else { record.batch(number)? });
        }
        std::thread::sleep(owner::QUICK_HEARTBEAT);
    }
}

/// An administrator, or the scheduler itself, can requeue a job whose task a `resume` has taken.
fn is_in_later_batch(record: &JobRecord, batch: u32, task: u32) -> Result<bool> {
    for later in record.batch_numbers()?.into_iter().filter(|&number| number > batch) {
        if record.batch(later)?.is_some_and(|later| later.header.tasks.iter().contains(&task)) {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Puts it on record, since nobody looks into the scheduler's log.
fn not_queued_again(task: &Finished, error: &Error) -> Error {
    let message = format!("the task was not queued again: {error}");
    let advice = "rankwise resume goes on from its checkpoint.";
    let finding =
        Finding::new(Severity::Warning, Code::NotRequeued, "the scheduler", &message, advice);
    let _ = task.folder.reopen_events().and_then(|log| log.append(&AttemptEvent::Finding(finding)));
    Error::Failed(message)
}

fn queue_again(
    run: &JobRun,
    job: &OwnJob,
    batch: &Batch,
    index: u32,
    used_attempts: u32,
) -> Result<()> {
    if let Some(requeued) = job.requeue() {
        return Ok(requeued?);
    }
    let submission =
        Submitter::check(&run.job, &[index].into_iter().collect())?.continuing(used_attempts);
    // Other tasks of the array reach their limit at the same moment, and want a batch too.
    for number in batch.number + 1.. {
        match submission.open(run, number) {
            Err(Error::Taken) => {}
            round => return submission.submit(round?, |_, _| {}),
        }
    }
    unreachable!("there is no last number")
}
