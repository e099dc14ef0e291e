//! Notices that a rank has stopped making progress, and what it waits for.
//!
//! CPU load says nothing, since MPI and CUDA spin while they wait. A rank is stalled while all of
//! these hold:
//!
//! - Its samples show one wait at one line (`wait`).
//! - The call that waits has not returned, unless it is a sleep or a poll in a loop.
//! - None of its other threads and processes computes or moves data (`work`).
//!
//! The last two are checked only once the first has held for some seconds, so that a rank which
//! makes progress pays nothing for them.

mod wait;
mod work;

use itertools::Itertools;
use rankwise_linux::Process;
use rankwise_model::stacks::{Blocker, RankState, ThreadStack};

use self::wait::{blocker_after_return, blocker_of};
use self::work::WorkMeter;
use crate::capture::{Access, ReturnWatch, SchedulerTimes, Wait};
use crate::lead::Lead;
use crate::observation::Observation;
use crate::session::Session;
use crate::tree::{ProcessTree, ThreadId};

/// The checks begin after this many seconds of one wait, and then come at this interval.
const CHECK_INTERVAL: f64 = 2.0;
/// A library's helper thread can stand for the rank in single samples. This many more samples of
/// other threads than of the waiting one show that the rank has moved on.
const MAX_MISSES: u32 = 4;
/// A stalled rank's stack comes with those of this many other threads, out of so many.
const MAX_OTHER_STACKS: usize = 4;
const MAX_SEARCHED_THREADS: usize = 96;

#[derive(Default)]
pub(crate) struct StallTracker {
    stall: Option<Stall>,
    work: WorkMeter,
}

struct Stall {
    thread: ThreadId,
    first_sample: Observation,
    blocker: Blocker,
    /// The sum of the samples' times, which leaves out a suspension of the job.
    seconds: f64,
    misses: u32,
    checks: u32,
    last_check: f64,
    returns: Returns,
    is_stopped: bool,
    related: RelatedThreads,
}

/// The stacks that may explain why the stalled thread waits.
#[derive(Debug, Clone, Default)]
pub(crate) struct RelatedThreads {
    pub loader: Option<ThreadStack>,
    pub others: Vec<ThreadStack>,
}

/// The way in which a return from the waiting call is noticed.
enum Returns {
    NotWatched,
    ByBreakpoint(ReturnWatch),
    /// A sleeping thread is taken to have returned if it has had a core since this many timeslices.
    ByWakeUp(Option<u64>),
}

impl StallTracker {
    /// Follows the rank to its next sample, which stands for `seconds`.
    pub(crate) fn note_sample(&mut self, lead: &Lead, seconds: f64) {
        let goes_on = self.stall.as_mut().is_some_and(|stall| stall.continues_with(lead, seconds));
        if !goes_on {
            self.stall = blocker_of(&lead.observation).map(|blocker| Stall::new(lead, blocker));
        }
    }

    /// Looks for progress that the samples do not show. Call this after each scan of the tree.
    pub(crate) fn check(&mut self, tree: &mut ProcessTree, session: &Session, access: &mut Access) {
        self.work.note_writes(tree);
        let is_due = |stall: &&mut Stall| stall.seconds - stall.last_check >= CHECK_INTERVAL;
        let Some(stall) = self.stall.as_mut().filter(is_due) else { return };
        let progress = if stall.checks == 0 {
            self.work.start(tree, stall.thread);
            None
        } else if stall.blocker == Blocker::Storage && self.work.may_be_flushing() {
            Some("its writes may still be on their way to the disk")
        } else {
            self.work
                .find(tree, stall.thread, session, access)
                .or_else(|| stall.find_progress(tree))
        };
        if let Some(progress) = progress {
            log::debug!("thread {} is not stalled: {progress}", stall.thread.tid);
            self.stall = None;
            return;
        }
        stall.checks += 1;
        stall.last_check = stall.seconds;
        if matches!(stall.returns, Returns::NotWatched) {
            stall.watch_return(access);
        }
        // These threads hardly change during a stall, and reading them all takes milliseconds.
        if stall.checks > 1 && stall.checks.is_power_of_two() {
            stall.related = find_related_threads(stall, tree, session, access);
        }
    }

    pub(crate) fn state(&self) -> RankState {
        let Some(stall) = self.confirmed() else { return RankState::Running };
        let blocker = if stall.is_stopped { Blocker::Stopped } else { stall.blocker };
        RankState::Stalled { blocker, seconds: stall.seconds }
    }

    /// Returns the sample that shows a stalled rank's wait, and the stacks that go with it.
    pub(crate) fn stacks(&self) -> Option<(&Observation, &RelatedThreads)> {
        self.confirmed().map(|stall| (&stall.first_sample, &stall.related))
    }

    /// The first check only reads the counters with which the second compares.
    fn confirmed(&self) -> Option<&Stall> {
        self.stall.as_ref().filter(|stall| stall.checks > 1)
    }
}

impl Stall {
    fn new(lead: &Lead, blocker: Blocker) -> Self {
        Self {
            thread: lead.thread,
            first_sample: lead.observation.clone(),
            blocker,
            seconds: 0.0,
            misses: 0,
            checks: 0,
            last_check: 0.0,
            returns: Returns::NotWatched,
            is_stopped: false,
            related: RelatedThreads::default(),
        }
    }

    fn continues_with(&mut self, Lead { thread, observation, .. }: &Lead, seconds: f64) -> bool {
        self.seconds += seconds;
        let first = &self.first_sample;
        let is_same_thread = *thread == self.thread;
        if is_same_thread && observation.is_at_same_line_as(first) {
            let waits_as_before = blocker_of(observation) == blocker_of(first);
            if waits_as_before && observation.may_be_same_call_as(first) {
                self.misses = self.misses.saturating_sub(1);
                return true;
            }
            // The breakpoint knows better than a fingerprint, which another thread can change.
            if waits_as_before && matches!(self.returns, Returns::ByBreakpoint(_)) {
                return true;
            }
        } else if is_same_thread && observation.has_same_start_as(first) {
            // A loop that polls is now and then met between two sleeps. `work` sees if it does more.
            let is_between_sleeps = first.wait().is_some() && observation.wait().is_none();
            if !is_between_sleeps || !observation.is_in_same_function_as(first) {
                return false;
            }
        }
        self.misses += 1;
        self.misses < MAX_MISSES
    }

    fn watch_return(&mut self, access: &mut Access) {
        let address = self.first_sample.return_address;
        self.returns = match address.and_then(|it| access.watch_return(self.thread.tid, it)) {
            Some(watch) => Returns::ByBreakpoint(watch),
            None => Returns::ByWakeUp(self.timeslices()),
        };
    }

    fn timeslices(&self) -> Option<u64> {
        SchedulerTimes::of(self.thread.pid, self.thread.tid).map(|times| times.timeslices)
    }

    fn has_returned(&mut self) -> bool {
        match &mut self.returns {
            Returns::NotWatched => false,
            Returns::ByBreakpoint(watch) => watch.has_returned(),
            // A library that polls sleeps inside its call, and one that spins never sleeps.
            Returns::ByWakeUp(_)
                if matches!(self.first_sample.wait(), None | Some(Wait::Sleep)) =>
            {
                false
            }
            &mut Returns::ByWakeUp(before) => before.is_none() || self.timeslices() != before,
        }
    }

    /// Returns the reason why the waiting thread does not count as stalled, if there is one.
    fn find_progress(&mut self, tree: &ProcessTree) -> Option<&'static str> {
        let Some(thread) = Process::with_id(self.thread.tid) else { return Some("it has exited") };
        if thread.is_stopped_by_debugger {
            return Some("a debugger holds it");
        }
        if std::mem::replace(&mut self.is_stopped, thread.is_stopped) && !thread.is_stopped {
            return Some("it has been continued");
        }
        if tree.is_truncated() {
            return Some("its work may be out of sight");
        }
        if self.has_returned() {
            match blocker_after_return(self.blocker, tree.has_loader_workers()) {
                Some(blocker) => self.blocker = blocker,
                None => return Some("its call has returned"),
            }
        }
        None
    }
}

fn find_related_threads(
    stall: &Stall,
    tree: &mut ProcessTree,
    session: &Session,
    access: &mut Access,
) -> RelatedThreads {
    let threads = tree.all_threads().filter(|&thread| thread != stall.thread);
    let mut related = RelatedThreads::default();
    for thread in threads.take(MAX_SEARCHED_THREADS).collect_vec() {
        let Some((observation, _)) = tree.observe(thread, session, access) else { continue };
        if observation.is_loader_worker {
            // A worker that has nothing to do waits for its next index, outside the dataset's code.
            if stall.blocker == Blocker::Loader && observation.fetches_batch() {
                related.loader.get_or_insert_with(|| observation.thread_stack());
            }
        } else if observation.has_own_code() && related.others.len() < MAX_OTHER_STACKS {
            let stack = observation.thread_stack();
            if !related.others.contains(&stack) {
                related.others.push(stack);
            }
        }
    }
    related
}
