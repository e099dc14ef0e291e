//! Everything that stops a run early: signals, `cancel`, and the end of its allocation.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::{Duration, Instant};
use std::{io, thread};

use rankwise_jobs::scheduler::{JobState, OwnJob, retry};
use rankwise_linux::signals;
use rankwise_model::job::Cause;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM, SIGUSR1, SIGUSR2, SIGXFSZ};
use signal_hook::iterator::Signals;

/// These are for the command, such as a warning of the time limit.
pub(crate) const PASSED_ON: [i32; 2] = [SIGUSR1, SIGUSR2];
/// How long the scheduler's word on the time limit is believed. Administrators change limits.
const FRESH: Duration = Duration::from_secs(300);
/// When it is asked again if it has not answered.
const RETRY: Duration = Duration::from_secs(10);

pub(crate) struct Control {
    /// The allocation that this process runs in.
    pub job: Option<OwnJob>,
    /// The allocation's end as it was asked for, which holds until the scheduler has answered.
    pub expected_end: Option<Instant>,
    closed: OnceLock<Cause>,
    stop: OnceLock<Cause>,
    ending_signal: Arc<AtomicUsize>,
    received: Arc<Mutex<Vec<i32>>>,
    limit: Mutex<Option<Limit>>,
}

#[derive(Clone, Copy)]
struct Limit {
    asked: Instant,
    is_answered: bool,
    end: Option<Instant>,
}

impl Control {
    pub(crate) fn new(job: Option<OwnJob>) -> io::Result<Self> {
        let (ending_signal, received) = (Arc::default(), Arc::<Mutex<Vec<_>>>::default());
        // A log that has reached the limit on files is then an error to report.
        signal_hook::flag::register(SIGXFSZ, Arc::default())?;
        let under_nohup = signals::is_ignored(SIGHUP);
        for signal in [SIGINT, SIGTERM].into_iter().chain((!under_nohup).then_some(SIGHUP)) {
            signal_hook::flag::register_usize(signal, Arc::clone(&ending_signal), signal as usize)?;
        }
        let (mut signals, history) =
            (Signals::new([SIGINT].iter().chain(&PASSED_ON))?, Arc::clone(&received));
        thread::Builder::new().spawn(move || {
            for signal in &mut signals {
                history.lock().unwrap_or_else(PoisonError::into_inner).push(signal);
            }
        })?;
        let (closed, stop, limit) = Default::default();
        Ok(Self { job, expected_end: None, closed, stop, ending_signal, received, limit })
    }

    pub(crate) fn signal(&self) -> Option<i32> {
        Some(self.ending_signal.load(Ordering::Relaxed) as i32).filter(|&signal| signal != 0)
    }

    /// Every Ctrl-C and every signal to pass on, in order.
    pub(crate) fn received(&self) -> Vec<i32> {
        self.received.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// Whether to go on waiting: for so long from now, unless Ctrl-C is pressed a second time.
    pub(crate) fn patience(&self, time: Duration) -> impl Fn() -> bool {
        let start = Instant::now();
        move || {
            start.elapsed() < time
                && self.received().iter().filter(|&&signal| signal == SIGINT).count() < 2
        }
    }

    /// The first reason stands.
    pub(crate) fn stop(&self, why: Cause) -> Cause {
        self.stop.get_or_init(|| why).clone()
    }

    /// Lets the running tasks be, and starts no other.
    pub(crate) fn close(&self, why: Cause) {
        self.closed.get_or_init(|| why);
    }

    /// Why no further task starts.
    pub(crate) fn closed(&self) -> Option<Cause> {
        self.stopped().or(self.closed.get().cloned())
    }

    pub(crate) fn stopped(&self) -> Option<Cause> {
        let by_signal = |signal| Cause::Interrupted(rankwise_process::signals::name(signal));
        self.stop.get().cloned().or_else(|| self.signal().map(by_signal))
    }

    /// Slurm changes a job's state before it signals it. So this tells a command that has finished
    /// from one that was told to, and then exited 0.
    pub(crate) fn ask_whether_job_is_ending(&self) -> Option<Cause> {
        let OwnJob { scheduler, id, .. } = self.job.as_ref()?;
        let verdict = match retry(|| scheduler.job_state(id)).ok()?? {
            JobState::Running => return None,
            JobState::InGraceTime => Some(Cause::Preempted),
            JobState::Pending(_) => None,
            JobState::Completing(verdict) | JobState::Finished(verdict) => verdict,
        };
        let verdict = verdict.unwrap_or(Cause::JobEnded(scheduler.info().kind));
        Some(self.stop(verdict))
    }

    /// Of the allocation. The scheduler is asked again before a time under `margin` is given.
    pub(crate) fn time_left(&self, margin: Duration) -> Option<Duration> {
        let OwnJob { scheduler, id, .. } = self.job.as_ref()?;
        let mut limit = self.limit.lock().unwrap_or_else(PoisonError::into_inner);
        let left = |limit: Limit| Some(limit.end?.saturating_duration_since(Instant::now()));
        let is_stale = |limit: Limit| {
            let is_near = left(limit).is_some_and(|left| left <= margin);
            let fresh = if limit.is_answered { FRESH } else { RETRY };
            limit.asked.elapsed() > if is_near { Duration::from_secs(2) } else { fresh }
        };
        if limit.is_none_or(is_stale) {
            let (before, known) = (Instant::now(), limit.map_or(self.expected_end, |old| old.end));
            let answer = scheduler.time_left(id).ok();
            let end = answer.map_or(known, |left| Some(before + left?));
            *limit = Some(Limit { asked: Instant::now(), is_answered: answer.is_some(), end });
        }
        left((*limit)?)
    }
}
