//! Collects everything that stops a run early: signals, `cancel`, and the end of the allocation.

use std::io;
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use rankwise_jobs::scheduler::{JobState, OwnJob, retry};
use rankwise_model::job::{Cause, TaskList};
use rankwise_process::signals::{
    self, SIGHUP, SIGINT, SIGTERM, SIGUSR1, SIGUSR2, SIGXFSZ, SignalHistory,
};
use rankwise_record::JobRecord;

use super::allocation_end::{AllocationEnd, Query};

/// These signals are meant for the command, for example as a warning of the time limit.
const FORWARDED: [i32; 2] = [SIGUSR1, SIGUSR2];

pub(crate) struct Control {
    /// The allocation that this process runs in.
    pub job: Option<OwnJob>,
    signals: SignalHistory,
    /// The cause for which running tasks are stopped.
    stop: OnceLock<Cause>,
    /// The cause for which no more tasks start, while running tasks go on.
    drain: OnceLock<Cause>,
    /// The tasks that are stopped while the others go on.
    cancelled_tasks: Mutex<Vec<TaskList>>,
    allocation_end: Mutex<AllocationEnd>,
}

impl Control {
    pub(crate) fn new(job: Option<OwnJob>) -> io::Result<Self> {
        // A log that reaches `ulimit -f` then gives an error that can be reported.
        signals::survive(SIGXFSZ)?;
        let hangup = signals::unless_ignored([SIGHUP]);
        Ok(Self {
            job,
            signals: SignalHistory::catch(&[&[SIGINT, SIGTERM], &FORWARDED, &hangup[..]].concat())?,
            stop: OnceLock::new(),
            drain: OnceLock::new(),
            cancelled_tasks: Mutex::default(),
            allocation_end: Mutex::default(),
        })
    }

    /// Returns the latest signal that has asked this process to end.
    pub(crate) fn terminating_signal(&self) -> Option<i32> {
        self.signals.received().into_iter().rfind(|signal| !FORWARDED.contains(signal))
    }

    /// Returns all signals so far that are meant for the command, the oldest first.
    pub(crate) fn signals_to_forward(&self) -> Vec<i32> {
        self.signals.received().into_iter().filter(|signal| FORWARDED.contains(signal)).collect()
    }

    /// Returns how often this process has received `signal`.
    pub(crate) fn count_of(&self, signal: i32) -> usize {
        self.signals.received().into_iter().filter(|&received| received == signal).count()
    }

    pub(crate) fn start_grace_period(&self, length: Duration) -> GracePeriod<'_> {
        GracePeriod { control: self, start: Instant::now(), length }
    }

    /// Stops all tasks. Returns the cause that holds, which is the first that was given.
    pub(crate) fn stop(&self, cause: Cause) -> Cause {
        if self.stop.get().is_none() {
            log::debug!("stopping all tasks: {cause}");
        }
        self.stop.get_or_init(|| cause).clone()
    }

    /// Returns why all tasks must stop, if they must.
    pub(crate) fn stop_cause(&self) -> Option<Cause> {
        let interrupted = |signal| Cause::Interrupted(signals::name(signal));
        self.stop.get().cloned().or_else(|| self.terminating_signal().map(interrupted))
    }

    /// Stops what `rankwise cancel` has asked to be stopped in this batch.
    pub(crate) fn read_cancel_requests(&self, record: &JobRecord, batch: u32) {
        if record.is_cancelled(batch) {
            self.stop(Cause::CancelCommand);
        }
        let tasks = record.cancelled_tasks(batch);
        *self.cancelled_tasks.lock().unwrap_or_else(PoisonError::into_inner) = tasks;
    }

    pub(crate) fn is_cancelled(&self, task: u32) -> bool {
        let lists = self.cancelled_tasks.lock().unwrap_or_else(PoisonError::into_inner);
        lists.iter().any(|tasks| tasks.contains(task))
    }

    /// Returns why this task must stop, if it must.
    pub(crate) fn stop_cause_of(&self, task: u32) -> Option<Cause> {
        self.stop_cause().or_else(|| self.is_cancelled(task).then_some(Cause::CancelCommand))
    }

    /// Lets the running tasks go on, and starts no more.
    pub(crate) fn drain(&self, cause: Cause) {
        self.drain.get_or_init(|| cause);
    }

    /// Returns why no more tasks may start, if none may.
    pub(crate) fn drain_cause(&self) -> Option<Cause> {
        self.stop_cause().or_else(|| self.drain.get().cloned())
    }

    /// Asks the scheduler whether it is ending the job, and stops all tasks if it is.
    ///
    /// Slurm changes a job's state before it signals the job. So the answer tells a command that
    /// has finished its work from one that exited 0 on a signal.
    pub(crate) fn query_job_end(&self) -> Option<Cause> {
        let OwnJob { scheduler, id, .. } = self.job.as_ref()?;
        let state = retry(|| scheduler.job_state(id));
        log::debug!("the state of job {id} is {state:?}");
        let cause = match state.ok()?? {
            JobState::Running => return None,
            JobState::InGraceTime => Some(Cause::Preempted),
            JobState::Pending(_) => None,
            JobState::Completing(cause) | JobState::Finished(cause) => cause,
        };
        Some(self.stop(cause.unwrap_or(Cause::JobEnded(scheduler.info().kind))))
    }

    /// Sets the allocation's end as it was requested, which holds until the scheduler answers.
    pub(crate) fn expect_allocation_end(&self, end: Instant) {
        self.allocation_end().end = Some(end);
    }

    /// Returns the allocation's remaining time. A time under `threshold` is always freshly queried.
    pub(crate) fn allocation_time_left(&self, threshold: Duration) -> Option<Duration> {
        let OwnJob { scheduler, id, .. } = self.job.as_ref()?;
        let mut known = self.allocation_end();
        let asked = Instant::now();
        if known.is_stale(asked, threshold) {
            let answer = scheduler.time_left(id);
            log::debug!("the time left to job {id} is {answer:?}");
            known.last_query = Some(Query { at: Instant::now(), was_answered: answer.is_ok() });
            if let Ok(left) = answer {
                known.end = left.map(|left| asked + left);
            }
        }
        known.time_left(Instant::now())
    }

    fn allocation_end(&self) -> MutexGuard<'_, AllocationEnd> {
        self.allocation_end.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// A time to wait for processes to exit, which a second Ctrl-C cuts short.
pub(crate) struct GracePeriod<'a> {
    control: &'a Control,
    start: Instant,
    length: Duration,
}

impl GracePeriod<'_> {
    pub(crate) fn is_over(&self) -> bool {
        self.start.elapsed() >= self.length || self.control.count_of(SIGINT) >= 2
    }
}
