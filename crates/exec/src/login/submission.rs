//! The batches that one `run`, `submit` or `resume` has claimed in the record.

use std::collections::BTreeMap;
use std::ops::Range;

use jiff::Timestamp;
use rankwise_jobs::Job;
use rankwise_linux::process_env;
use rankwise_model::job::{BatchEvent, BatchHeader, TaskList, TaskShape};
use rankwise_placement::THREAD_COUNTS;

use super::setup::run_setup;
use crate::error::{Error, Result};
use crate::job_run::JobRun;
use crate::snapshot;
use crate::status::owner::{self, Heartbeat};

/// A claim on some tasks. While it exists, its heartbeat shows other hosts that they are not lost.
pub struct Submission<'a> {
    pub(crate) run: &'a JobRun,
    /// The numbers of the batches that no scheduler has accepted yet.
    pub(crate) batches: Range<u32>,
    heartbeat: Option<Heartbeat>,
}

/// The fields of a [`BatchHeader`] that differ between the batches of one submission.
#[derive(Default)]
pub(crate) struct NewBatch {
    pub tasks: TaskList,
    pub shape: Option<TaskShape>,
    pub limit_s: Option<u64>,
    pub continuation: Continuation,
}

/// How far a task has come that queues itself again. For a user's own submission, both counts are 0.
#[derive(Clone, Copy, Default)]
pub(crate) struct Continuation {
    pub used_attempts: u32,
    pub failed_preflights: u32,
}

fn own_thread_counts(job: &Job) -> BTreeMap<String, Option<String>> {
    let env = process_env();
    let is_inherited =
        |name: &&str| !job.scheduler_options.iter().any(|it| it.may_set_variable(name));
    let names = THREAD_COUNTS.into_iter().filter(is_inherited);
    names.map(|name| (name.to_owned(), env.get(name).map(str::to_owned))).collect()
}

impl<'a> Submission<'a> {
    /// Opens the batches, numbered from `first`. That must be the number after the last batch that
    /// the caller has read, so that only one of two simultaneous resumes gets the tasks.
    pub(crate) fn open(
        run: &'a JobRun,
        first: u32,
        batches: impl IntoIterator<Item = NewBatch>,
    ) -> Result<Self> {
        let mut submission = Self { run, batches: first..first, heartbeat: None };
        let owner = owner::this_process();
        let thread_counts = own_thread_counts(&run.job);
        for NewBatch { tasks, shape, limit_s, continuation } in batches {
            let header = BatchHeader {
                at: Timestamp::now(),
                tasks,
                owner: owner.clone(),
                shape,
                limit_s,
                used_attempts: continuation.used_attempts,
                failed_preflights: continuation.failed_preflights,
                overrides: run.job.overrides().clone(),
                thread_counts: thread_counts.clone(),
                revision: run.job.revision_number(),
                held_for: if shape.is_some() { run.job.held_for.clone() } else { Vec::new() },
            };
            match run.record.open_batch(submission.batches.end, header) {
                Ok(()) => submission.batches.end += 1,
                Err(error) if error.is_taken() => return Err(submission.abort(Error::BatchTaken)),
                Err(error) => return Err(submission.abort(error.into())),
            }
        }
        let batches = submission.batches.clone();
        submission.heartbeat =
            Some(Heartbeat::start(&run.record, batches, owner::HEARTBEAT_INTERVAL)?);
        Ok(submission)
    }

    /// Records that `--task` has left these tasks out, as the batch with this number. Returns the number
    /// of the next batch.
    pub fn leave_out(run: &'a JobRun, batch: u32, tasks: TaskList) -> Result<u32> {
        if tasks.is_empty() {
            return Ok(batch);
        }
        Self::open(run, batch, [NewBatch { tasks, ..NewBatch::default() }])?
            .close("--task left it out");
        Ok(batch + 1)
    }

    /// Opens a batch without tasks, by which a process that only revises the job excludes other resumes.
    pub fn without_tasks(run: &'a JobRun, batch: u32) -> Result<Self> {
        let mut submission = Self::open(run, batch, [NewBatch::default()])?;
        submission.close("it has no tasks");
        Ok(submission)
    }

    /// Records that the remaining tasks will not start. `reason` is a clause that can follow "because".
    pub(crate) fn close(&mut self, reason: &str) {
        while !self.batches.is_empty() {
            self.close_next(reason);
        }
    }

    pub(crate) fn close_next(&mut self, reason: &str) {
        if let Some(batch) = self.batches.next() {
            // If this cannot be written, the tasks count as lost once this process has ended.
            let closed = BatchEvent::Closed(reason.to_owned());
            let _ = self.run.record.append_batch_event(batch, &closed);
        }
    }

    /// Records `error` as the reason why the tasks will not start, and returns it.
    pub fn abort<E: std::fmt::Display>(&mut self, error: E) -> E {
        self.close(&error.to_string());
        error
    }

    /// Runs the job's `setup` command here, unless it has succeeded before, and then takes its
    /// snapshot. Returns sentences for the user about that.
    pub fn set_up(&mut self) -> Result<Vec<String>> {
        let notes = run_setup(self.run, self.batches.start).and_then(|()| snapshot::take(self.run));
        notes.map_err(|error| self.abort(error))
    }
}
