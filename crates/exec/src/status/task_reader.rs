//! Reads one task's attempts into its status.

use rankwise_jobs::Job;
use rankwise_model::job::{Attempt, Batch, Cause, State, TaskStatus};

use super::diagnosis::add_diagnosis;
use super::history::{self, SharedVersions};
use super::task_state::{Holder, is_settled, task_state};
use crate::error::Result;
use crate::job_run::JobRun;
use crate::metrics;

pub(super) struct TaskReader<'a> {
    run: &'a JobRun,
    /// All batches of the run, the oldest first.
    batches: &'a [Batch],
    versions: SharedVersions,
}

impl<'a> TaskReader<'a> {
    pub(super) fn new(run: &'a JobRun, batches: &'a [Batch]) -> Self {
        Self { run, batches, versions: SharedVersions::default() }
    }

    /// Updates `task`, whose latest batch this is. Returns whether the record alone settles its state.
    pub(super) fn read(
        &self,
        task: &mut TaskStatus,
        batch: &Batch,
        holder: Holder,
    ) -> Result<bool> {
        let JobRun { record, job } = self.run;
        let attempts = record.attempts(task.index, task.attempts)?;
        let mut latest = attempts.last().filter(|attempt| attempt.is_in_or_after(batch));
        let is_settled = is_settled(batch, latest);
        task.outcome = task_state(batch, task.index, latest, holder);
        // A script runs even on a node that cannot reach its record.
        if job.script.is_some() && task.outcome.cause == Some(Cause::JobEndedBeforeStart) {
            task.outcome = Cause::ScriptNotRecorded.into();
        }
        // A result stands if its repetition was given up before it began.
        if latest.is_none()
            && task.outcome.state == State::Cancelled
            && let Some(success @ Attempt { end: Some(end), .. }) =
                attempts.last().filter(|it| it.has_succeeded())
        {
            task.outcome = end.outcome.clone();
            latest = Some(success);
        }
        let is_running =
            task.outcome.state == State::Running && latest.is_some_and(|it| it.end.is_none());
        self.read_kept_scratch(task, is_running)?;
        task.latest = None;
        if task.outcome.state == State::Pending {
            let mut queued = task.outcome.cause.take();
            if batch.is_held() {
                let names = batch.header.held_for.iter().map(|earlier| earlier.name.clone());
                queued = Some(Cause::WaitsForRuns(names.collect()));
            }
            task.outcome.cause =
                history::requeued(job, batch, &attempts, queued.as_ref()).or(queued);
        } else if latest.is_some() {
            self.summarize(task, attempts, is_running)?;
        }
        if job.has_dropped(task.index) && task.outcome.state.is_final() {
            mark_dropped(task);
        }
        Ok(is_settled)
    }

    fn read_kept_scratch(&self, task: &mut TaskStatus, is_running: bool) -> Result<()> {
        task.kept_scratch.clear();
        if self.run.job.stage.is_some() {
            for number in 1..=task.attempts - u32::from(is_running) {
                task.kept_scratch
                    .extend(self.run.record.attempt(task.index, number).leftover_scratch()?);
            }
        }
        Ok(())
    }

    fn summarize(
        &self,
        task: &mut TaskStatus,
        attempts: Vec<Attempt>,
        is_running: bool,
    ) -> Result<()> {
        let JobRun { record, job } = self.run;
        let Some(ran) = attempts.last().map(|latest| self.revision_of(latest)) else {
            return Ok(());
        };
        let edits_of = |attempt: &Attempt| self.revision_of(attempt).edits();
        task.latest = history::summarize(job, attempts, &self.versions, edits_of).map(Box::new);
        if let Some(summary) = &mut task.latest {
            let folder = record.attempt(task.index, task.attempts);
            add_diagnosis(job, summary, &folder, task.outcome.state, is_running);
        }
        if ran.revision_number() < job.revision_number()
            && metrics::differ(&ran.metrics, &job.metrics)
        {
            metrics::bring_up_to_date(self.run, task, ran)?;
        }
        Ok(())
    }

    fn revision_of(&self, attempt: &Attempt) -> &'a Job {
        let position =
            |number| self.batches.binary_search_by_key(&number, |batch| batch.number).ok();
        let batch = attempt.start.as_ref().and_then(|start| position(start.batch));
        batch.map_or(&self.run.job, |batch| {
            self.run.job.revision(self.batches[batch].header.revision)
        })
    }
}

/// A failure no longer needs attention once the job file has dropped its task.
fn mark_dropped(task: &mut TaskStatus) {
    task.outcome.cause = task.outcome.cause.take().map(|cause| Cause::Dropped(cause.into()));
    if let Some(summary) = &mut task.latest {
        summary.failure = None;
    }
}
