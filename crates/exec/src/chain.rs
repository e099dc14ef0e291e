//! Holds a run's jobs until the runs that it comes `after` have succeeded.
//!
//! A scheduler's own dependency names job ids, and a `resume` of either run makes new ones. So the later
//! run is submitted held, and leaves its name with the earlier runs. Whichever task completes the last
//! of them releases it. Both sides write before they look at the other, so one of them sees both.

use itertools::Itertools;
use rankwise_jobs::scheduler;
use rankwise_model::job::{Batch, EarlierRun};
use rankwise_record::JobRecord;

use crate::error::{Error, Result};
use crate::job_run::JobRun;

impl JobRun {
    /// Decides whether the jobs that are submitted next are held. A run that has been deleted can
    /// release nothing, so none is waited for.
    pub fn hold_until_ready(&mut self) -> Result<()> {
        for earlier in self.job.after.iter().filter(|it| JobRecord::is_in(&it.directory)) {
            let record = JobRecord::open(&earlier.directory)?;
            if !has_succeeded(&record)? {
                record.add_waiting_run(self.record.directory())?;
                self.job.held_for.push(earlier.clone());
            }
        }
        Ok(())
    }

    /// Releases the run's held jobs if all that they wait for has succeeded. Returns whether it did.
    pub fn release_if_ready(&self) -> Result<bool> {
        if self.job.after.is_empty() {
            return Ok(false);
        }
        let batches = self.record.batches()?;
        let held = batches.iter().filter(|batch| batch.is_held()).collect_vec();
        let awaited = held.iter().flat_map(|batch| &batch.header.held_for).unique();
        let complete =
            awaited.filter(|earlier| self.has_awaited_run_succeeded(earlier)).collect_vec();
        let mut has_released = false;
        for batch in held {
            if let Some(job) = &batch.job
                && batch.header.held_for.iter().all(|it| complete.contains(&it))
            {
                let scheduler = scheduler::of(job.scheduler);
                scheduler::retry(|| scheduler.release(job)).map_err(|error| {
                    Error::Failed(format!("job {} could not be released: {error}", job.id))
                })?;
                self.record.mark_released(batch.number)?;
                has_released = true;
            }
        }
        Ok(has_released)
    }

    /// Returns whether `earlier` has succeeded. It may be a new run in the directory of one that was
    /// deleted, so this run leaves its name there again.
    fn has_awaited_run_succeeded(&self, earlier: &EarlierRun) -> bool {
        let Ok(record) = JobRecord::open(&earlier.directory) else { return false };
        let _ = record.add_waiting_run(self.record.directory());
        has_succeeded(&record).unwrap_or(false)
    }

    /// Releases the runs that wait for this one, if it has succeeded by now. They can also release
    /// themselves later, so an error here costs no task its success.
    pub fn release_waiting_runs(&self) {
        for directory in self.record.waiting_runs() {
            let run = JobRecord::open(&directory).map_err(Error::from).and_then(Self::open);
            let released = run.and_then(|run| run.release_if_ready());
            log::debug!("releasing {}: {released:?}", directory.display());
        }
    }
}

/// Returns whether every task that the job still has has succeeded, and is not about to run again. The
/// record alone tells that.
pub(crate) fn has_succeeded(record: &JobRecord) -> Result<bool> {
    let job = JobRun::open(record.clone())?.job;
    let attempt_counts = record.attempt_counts(job.task_count())?;
    let batches = record.batches()?;
    // The last task usually ends last, so this mostly reads one file.
    for task in (0..job.task_count()).rev().filter(|&task| !job.has_dropped(task)) {
        let latest = record.attempt(task, attempt_counts[task as usize]).read()?;
        let batch = batches.iter().rfind(|batch| batch.header.tasks.contains(task));
        let was_given_up = |batch: &Batch| batch.has_cancelled(task) || batch.closed.is_some();
        let is_current =
            batch.is_some_and(|batch| latest.is_in_or_after(batch) || was_given_up(batch));
        if !is_current || !latest.has_succeeded() {
            return Ok(false);
        }
    }
    Ok(true)
}
