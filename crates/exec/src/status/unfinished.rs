//! Finds the jobs that are still active among many that have ended.
//!
//! A folder can hold years of runs. So their batches are looked at first, the scheduler is asked
//! once about all of them, and only the jobs that may be active are read in full.

use std::time::Duration;

use itertools::Itertools;
use jiff::Timestamp;
use rankwise_jobs::Job;
use rankwise_jobs::scheduler::{JobState, query_jobs};
use rankwise_model::job::{Batch, QueuedJob};
use rankwise_record::JobRecord;

use super::job_status::JobStatus;
use super::owner;
use super::task_state::is_settled;
use crate::job_run::JobRun;

/// No scheduler is asked about an older batch, whose job id may have been used again.
const MAX_BATCH_AGE: Duration = Duration::from_secs(60 * 24 * 3600);
/// For a larger batch, asking the scheduler is quicker than reading every task's record.
const MAX_TASKS_TO_READ: usize = 64;

/// A batch that the record alone does not show to have ended.
struct OpenBatch {
    batch: Batch,
    array_indices: Vec<u32>,
}

impl OpenBatch {
    /// Returns the scheduler's job of each task, with the task's index in its array.
    fn queued_tasks(&self) -> impl Iterator<Item = (&QueuedJob, u32)> {
        self.batch.job.iter().cartesian_product(self.array_indices.iter().copied())
    }
}

/// Returns the jobs among `records` that have a pending or running task. A job that cannot be read
/// is left out.
pub fn unfinished_jobs(records: Vec<JobRecord>) -> Vec<JobRun> {
    let jobs = records.into_iter().map(|record| (open_batches(&record), record)).collect_vec();
    let all_batches = jobs.iter().flat_map(|(batches, _)| batches);
    let queue = query_jobs(&all_batches.flat_map(OpenBatch::queued_tasks).collect_vec()).ok();
    let may_be_active = |open @ OpenBatch { batch, .. }: &OpenBatch| match (&batch.job, &queue) {
        (None, _) => true,
        (Some(_), None) => !batch.is_cancelled,
        (Some(_), Some(queue)) => open
            .queued_tasks()
            .filter_map(|(job, index)| queue.state(job, index))
            .any(|state| !matches!(state, JobState::Finished(_))),
    };
    let candidates = jobs.iter().filter(|(batches, _)| batches.iter().any(may_be_active));
    let runs = candidates.filter_map(|(_, record)| JobRun::open(record.clone()).ok());
    runs.filter(is_active).collect()
}

/// Returns whether a task is pending or running. If the scheduler is silent, the record decides.
fn is_active(run: &JobRun) -> bool {
    JobStatus::query(run).is_ok_and(|status| !status.active_batches().is_empty())
}

fn open_batches(record: &JobRecord) -> Vec<OpenBatch> {
    let numbers = record.batch_numbers().unwrap_or_default();
    let batches = numbers.into_iter().filter_map(|number| record.batch(number).ok()?);
    let finished_jobs = owner::FinishedJobs::default();
    let is_open = |batch: &Batch| {
        if batch.job.is_none() {
            return batch.closed.is_none() && owner::is_alive(batch, &finished_jobs);
        }
        let age = Timestamp::now().duration_since(batch.header.at);
        age.as_secs_f64() < MAX_BATCH_AGE.as_secs_f64() && !has_ended_on_record(record, batch)
    };
    let batches = batches.filter(is_open).collect_vec();
    // The array of a user's own script has indices of its own.
    let has_script = !batches.is_empty() && record.user_script().exists();
    let script_job: Option<Job> = if has_script { record.job().ok() } else { None };
    let with_indices = |batch: Batch| {
        let index = |(position, task)| {
            script_job.as_ref().and_then(|job| job.array_index(task)).unwrap_or(position)
        };
        OpenBatch {
            array_indices: (0..).zip(batch.header.tasks.iter()).map(index).collect(),
            batch,
        }
    };
    batches.into_iter().map(with_indices).collect()
}

/// Returns whether the batch is small, and the record settles the state of each of its tasks.
fn has_ended_on_record(record: &JobRecord, batch: &Batch) -> bool {
    let has_ended = |task| {
        let latest = record.attempt_folders(task).last().and_then(|folder| folder.read().ok());
        latest.is_some_and(|attempt| {
            attempt.is_in_or_after(batch) && is_settled(batch, Some(&attempt))
        })
    };
    let tasks = &batch.header.tasks;
    tasks.len() <= MAX_TASKS_TO_READ && tasks.iter().all(has_ended)
}
