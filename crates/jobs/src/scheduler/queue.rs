//! The states of jobs, as a scheduler reports them.

use std::collections::HashMap;

use itertools::Itertools;
use rankwise_model::job::{Cause, QueuedJob};

/// A scheduler's view of a job, or of one element of a job array.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum JobState {
    /// The job waits in the queue, for this reason.
    Pending(Option<String>),
    Running,
    /// The job has been preempted, and runs on until its grace time is over.
    InGraceTime,
    /// The job has ended, but its processes may still be saving their results.
    Completing(Option<Cause>),
    /// The job is gone. There is a cause if the scheduler ended it, and none if it exited.
    Finished(Option<Cause>),
}

#[derive(Debug, Clone, Copy)]
pub enum CancelMode {
    /// Cancels only the jobs that have not started.
    PendingOnly,
    /// Asks running jobs to stop. They keep their remaining time to save their results.
    Graceful,
    Immediate,
}

/// The states of several jobs, by job number and array index. A missing job has left the queue.
#[derive(Debug, Default)]
pub struct Queue(HashMap<(u64, u32), JobState>);

impl Queue {
    /// Adds a state, unless an earlier answer has given one.
    pub(super) fn add(&mut self, job_id: &str, index: u32, state: JobState) {
        if let Some(number) = job_number(job_id) {
            self.0.entry((number, index)).or_insert(state);
        }
    }

    pub fn state(&self, job: &QueuedJob, index: u32) -> Option<&JobState> {
        self.0.get(&(job_number(&job.id)?, if job.is_array { index } else { 0 }))
    }

    /// Returns the jobs for which a wanted state is still missing.
    pub(super) fn missing<'a>(&self, wanted: &[(&'a QueuedJob, u32)]) -> Vec<&'a QueuedJob> {
        let missing = wanted.iter().filter(|(job, index)| self.state(job, *index).is_none());
        missing.map(|&(job, _)| job).unique_by(|job| &job.id).collect()
    }
}

/// Drops the server's name, which PBS appends to an id either in full or truncated.
fn job_number(job_id: &str) -> Option<u64> {
    job_id.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
}
