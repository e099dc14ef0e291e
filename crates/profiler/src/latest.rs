//! A rank's latest sample, which is kept so that a request for its stack never waits for the rank.

use std::time::{Duration, Instant};

use rankwise_linux::Process;
use rankwise_model::stacks::{Blocker, RankState, Threads};

use crate::capture::SchedulerTimes;
use crate::observation::Observation;
use crate::stall::RelatedThreads;
use crate::tree::ThreadId;

/// Samples come more often than this, unless the sampling thread is held up.
const MAX_AGE: Duration = Duration::from_secs(4);

pub(crate) struct LatestSample {
    pub thread: ThreadId,
    pub observation: Observation,
    pub related: RelatedThreads,
    pub state: RankState,
    pub taken_at: Instant,
    /// The thread's times when the sample was first found too old, and that moment.
    pub held_up_since: Option<(SchedulerTimes, Instant)>,
}

impl LatestSample {
    pub(crate) fn threads(&self) -> Threads {
        let RelatedThreads { loader, others } = self.related.clone();
        Threads { lead: self.observation.thread_stack(), loader, others }
    }

    pub(crate) fn state_now(&mut self) -> RankState {
        if self.taken_at.elapsed() < MAX_AGE { self.state } else { self.held_up_state() }
    }

    /// A sample through ptrace waits for the end of a system call, so a call that blocks in a file
    /// system for good holds up the sampling thread too.
    fn held_up_state(&mut self) -> RankState {
        let ThreadId { pid, tid } = self.thread;
        let is_in_file_system = Process::with_id(tid).is_some_and(|thread| thread.waits_for_io);
        let Some(times) = SchedulerTimes::of(pid, tid).filter(|_| is_in_file_system) else {
            return RankState::Running;
        };
        self.held_up_since.take_if(|(earlier, _)| *earlier != times);
        let (_, since) = self.held_up_since.get_or_insert((times, Instant::now()));
        RankState::Stalled { blocker: Blocker::Storage, seconds: since.elapsed().as_secs_f64() }
    }
}
