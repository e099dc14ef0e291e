//! When an attempt's workers get notice, and when they are stopped.

use std::time::{Duration, Instant};

use rankwise_jobs::Job;
use rankwise_model::job::Cause;

use crate::batch::control::Control;

/// From SIGTERM to SIGKILL.
pub(crate) const GRACE: Duration = Duration::from_secs(10);

pub(crate) struct Deadline<'a> {
    job: &'a Job,
    control: &'a Control,
    /// The task's own, which counts from its launch.
    limit: Option<Duration>,
    /// What the allocation had left when that was first learnt, if the command is to end before it does.
    allocated: Option<Duration>,
    /// Set once notice is due: the verdict, however the command then ends.
    pub noticed: Option<Cause>,
}

impl<'a> Deadline<'a> {
    pub(crate) fn new(job: &'a Job, control: &'a Control, limit: Option<Duration>) -> Self {
        Self { job, control, limit, allocated: None, noticed: None }
    }

    /// The time that is kept at the allocation's end.
    fn margin(&self, longest_copy: Duration) -> Option<Duration> {
        Some(self.job.reserve(self.allocated?) + longest_copy * 2)
    }

    /// How long the workers have after their signal, if they get one.
    pub(crate) fn notice(&self) -> Option<Duration> {
        let whole = self.limit.into_iter().chain(self.allocated).min().unwrap_or(Duration::MAX);
        self.job.time_to_save(whole)
    }

    /// Until the attempt must stop.
    pub(crate) fn left(&self, launched: Instant, longest_copy: Duration) -> Duration {
        let own = self.limit.map(|limit| limit.saturating_sub(launched.elapsed()));
        let of_job = self
            .margin(longest_copy)
            .and_then(|margin| Some(self.control.time_left(margin)?.saturating_sub(margin)));
        own.into_iter().chain(of_job).min().unwrap_or(Duration::MAX)
    }

    pub(crate) fn grace(&self) -> Duration {
        self.margin(Duration::ZERO).map_or(GRACE, |reserve| GRACE.min(reserve / 2))
    }

    /// Why the attempt must stop now. `launched` is `None` before the ranks have started.
    pub(crate) fn check(
        &mut self,
        launched: Option<Instant>,
        longest_copy: Duration,
    ) -> Option<Cause> {
        if self.job.ends_early() && self.allocated.is_none() {
            self.allocated = self.control.time_left(Duration::ZERO);
        }
        let ahead = self.notice().filter(|_| self.noticed.is_none());
        if let Some((limit, start)) = self.limit.zip(launched) {
            let (left, limit) = (limit.saturating_sub(start.elapsed()), limit);
            if left.is_zero() {
                return Some(Cause::TimeLimit(limit));
            } else if ahead.is_some_and(|ahead| left <= ahead) {
                self.noticed = Some(Cause::TimeLimitNotice(limit));
            }
        }
        if let Some(margin) = self.margin(longest_copy) {
            let next = margin + ahead.unwrap_or_default();
            match self.control.time_left(next).filter(|&left| left <= next) {
                Some(left) if left > margin && launched.is_some() => {
                    self.control.close(Cause::JobTimeLimitNear);
                    self.noticed = Some(Cause::JobTimeLimitNotice);
                }
                Some(left) if left <= margin => {
                    let saves_output = self.job.stages_output();
                    self.control.stop(Cause::StoppedBeforeJobTimeLimit { margin, saves_output });
                }
                _ => {}
            }
        }
        self.control.stopped()
    }
}
