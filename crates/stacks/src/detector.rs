//! Decides from one snapshot after another whether a task hangs. Nothing here does I/O or reads a clock.
//!
//! A task hangs if no rank has made progress for [`HANG_SECONDS`], and some rank waits for something
//! that should have come by then. Ranks that merely sleep, and hold no GPU, do not hang.

use std::time::Instant;

use rankwise_model::stacks::{Blocker, RankState, StackGroup, Stacks};

use crate::merge::unknown_ranks;
use crate::snapshot::StackSnapshot;

pub const HANG_SECONDS: f64 = 20.0;
/// Thousands of healthy ranks can take minutes to find each other.
const RENDEZVOUS_SECONDS: f64 = 300.0;
/// The traffic may be that of other jobs, so it does not excuse a call for ever.
const MAX_TRANSFER_SECONDS: f64 = 600.0;
/// A busy file server can keep a node from answering one or two requests.
const SNAPSHOTS_UNTIL_SILENT: u32 = 3;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Verdict {
    /// Some rank has made progress this many seconds ago.
    Progress(f64),
    /// Some node has not answered, and must be asked again soon.
    Unanswered,
    /// No rank that can be seen makes progress, but that may be as the program intends.
    Inconclusive,
    /// No rank has made progress for this many seconds.
    Hung(f64),
}

/// Follows one stall, from the first snapshot to the end of the stall.
#[derive(Default)]
pub struct HangDetector {
    exited_ranks: Option<usize>,
    /// The last time at which a rank exited or the network was busy, which no rank's stall shows.
    last_event: Option<Instant>,
    /// The last progress that any snapshot has shown. A rank that is silent now cannot tell its own.
    last_progress: Option<Instant>,
    snapshots_with_silence: u32,
    is_hung: bool,
}

impl HangDetector {
    pub fn judge(&mut self, snapshot: &StackSnapshot, now: Instant) -> Verdict {
        let stacks = &snapshot.stacks;
        let count = |state| -> usize {
            stacks.groups.iter().filter(|it| it.state == state).map(|it| it.ranks.len()).sum()
        };
        let exited = count(RankState::Exited);
        let has_new_exit = self.exited_ranks.replace(exited).is_some_and(|before| before != exited);
        // Neither a rank that gives up nor a burst of traffic ends a hang.
        if !self.is_hung && (has_new_exit || is_long_transfer(snapshot)) {
            self.last_event = Some(now);
        }
        let age = |moment: Option<Instant>| moment.map_or(f64::MAX, |it| (now - it).as_secs_f64());
        let mut seconds = shortest_stall(stacks).unwrap_or(0.0).min(age(self.last_event));
        if count(RankState::Silent) > 0 {
            self.snapshots_with_silence += 1;
            seconds = seconds.min(age(self.last_progress));
        } else {
            self.snapshots_with_silence = 0;
            self.last_progress = now.checked_sub(std::time::Duration::from_secs_f64(seconds));
        }

        let verdict = if (1..SNAPSHOTS_UNTIL_SILENT).contains(&self.snapshots_with_silence) {
            Verdict::Unanswered
        } else if seconds < HANG_SECONDS {
            Verdict::Progress(seconds)
        } else if unknown_ranks(stacks).is_empty() && has_overdue_wait(stacks, exited > 0) {
            Verdict::Hung(seconds)
        } else {
            Verdict::Inconclusive
        };
        match verdict {
            Verdict::Hung(_) => self.is_hung = true,
            Verdict::Progress(_) => self.is_hung = false,
            Verdict::Unanswered | Verdict::Inconclusive => {}
        }
        verdict
    }
}

/// Returns for how long all ranks that have answered have been stalled, or `None` if one is not.
pub fn shortest_stall(stacks: &Stacks) -> Option<f64> {
    let answered = stacks.groups.iter().filter(|group| group.has_answered());
    let seconds: Option<Vec<f64>> = answered.map(|group| group.state.stalled_seconds()).collect();
    seconds?.into_iter().reduce(f64::min)
}

/// One node's traffic may be that of a neighbour's job, but a transfer shows on both of its ends.
fn is_long_transfer(snapshot: &StackSnapshot) -> bool {
    let may_transfer = |group: &StackGroup| {
        matches!(group.state.blocker(), Some(Blocker::Communication | Blocker::Gpu))
            && group.state.stalled_seconds() < Some(MAX_TRANSFER_SECONDS)
    };
    snapshot.nodes_with_busy_network > 1 && snapshot.stacks.groups.iter().any(may_transfer)
}

fn has_overdue_wait(stacks: &Stacks, has_exited_ranks: bool) -> bool {
    stacks.groups.iter().any(|group| match group.state.blocker() {
        Some(Blocker::Communication | Blocker::Gpu | Blocker::Loader | Blocker::Storage) => true,
        // The exited ranks may be those of an earlier launch, whose successors are yet to start.
        Some(Blocker::Rendezvous) => {
            !has_exited_ranks && group.state.stalled_seconds() >= Some(RENDEZVOUS_SECONDS)
        }
        Some(Blocker::Lock | Blocker::Sleep) => group.gpu.is_some(),
        Some(Blocker::Stopped | Blocker::Other) | None => false,
    })
}
