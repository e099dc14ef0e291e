//! What became of jobs.

use std::collections::HashMap;

use itertools::Itertools;
use rankwise_model::job::{Cause, QueuedJob};

use super::Result;

/// A scheduler's view of a job, or of one task of an array.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum JobState {
    Waiting(Option<String>),
    Running,
    /// It still runs, but its ranks have been told to make room for another job.
    InGrace,
    /// It is over, but its processes may still be saving their results.
    Ending(Option<Cause>),
    /// With a verdict where the scheduler ended it, and not the job itself.
    Over(Option<Cause>),
}

#[derive(Debug, Clone, Copy)]
pub enum Signal {
    CancelWaiting,
    /// The job goes on, and has all its time to save results.
    AskToStop,
    Cancel,
}

/// An answer about several jobs, by number and position. What is missing is no longer in the queue.
#[derive(Debug, Default)]
pub struct Queue(HashMap<(u64, u32), JobState>);

impl Queue {
    pub fn ask(wanted: &[(&QueuedJob, u32)]) -> Result<Self> {
        let mut queue = Self::default();
        for (kind, wanted) in wanted.iter().copied().into_group_map_by(|(job, _)| job.scheduler) {
            super::of(kind).ask(&wanted, &mut queue)?;
        }
        Ok(queue)
    }

    /// What was said first stands.
    pub(super) fn add(&mut self, job: &str, position: u32, fate: JobState) {
        if let Some(number) = number(job) {
            self.0.entry((number, position)).or_insert(fate);
        }
    }

    pub fn fate(&self, job: &QueuedJob, position: u32) -> Option<&JobState> {
        self.0.get(&(number(&job.id)?, if job.is_array { position } else { 0 }))
    }

    /// The jobs of those tasks of which nothing has been said.
    pub(super) fn unknown<'a>(&self, wanted: &[(&'a QueuedJob, u32)]) -> Vec<&'a QueuedJob> {
        let unknown = wanted.iter().filter(|(job, position)| self.fate(job, *position).is_none());
        unknown.map(|&(job, _)| job).unique_by(|job| &job.id).collect()
    }
}

/// PBS adds its server's name, in full or cut short.
fn number(job: &str) -> Option<u64> {
    job.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
}
