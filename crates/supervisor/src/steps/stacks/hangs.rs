//! Asks the other nodes when all ranks of this one are stalled, and records and prints a hang.
//!
//! A healthy task so causes no traffic at all. The node with the first ranks asks at once. Each other
//! node waits the longer the later it comes, and keeps quiet while any node asks. So one node does
//! the work, even if the first has gone silent or its ranks have exited.

use std::ops::ControlFlow;
use std::sync::Mutex;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use jiff::{SignedDuration, Timestamp};
use rankwise_model::stacks::{Hang, RankState, Stacks};
use rankwise_record::{AttemptFolder, NodeAnswer, RequestNumber, StackFiles};
use rankwise_stacks::{
    HANG_SECONDS, HangDetector, StackSnapshot, Verdict, shortest_stall, unknown_ranks,
};

use super::node::Node;
use super::{Shared, lock};

const LOOK_INTERVAL: Duration = Duration::from_secs(2);
const MAX_SNAPSHOT_INTERVAL: Duration = Duration::from_secs(10);
/// A node that has been asking has stopped if no request has come for this long.
const HANDOVER_TIME: Duration = Duration::from_secs(16);
/// Ranks that fail after a hang move for a moment too, as they print their errors and exit.
const RESUMPTION_TIME: Duration = Duration::from_secs(6);

/// The latest request, and when this node first saw it.
#[derive(Default)]
pub(super) struct LatestRequest(RequestNumber, Option<Instant>);

impl LatestRequest {
    pub(super) fn note(&mut self, request: RequestNumber) {
        if request != self.0 {
            *self = Self(request, Some(Instant::now()));
        }
    }
}

pub(super) struct HangWatch<'a> {
    shared: &'a Shared,
    files: &'a StackFiles,
    node: &'a Mutex<Node>,
    latest_request: &'a Mutex<LatestRequest>,
    /// This channel closes when the command has ended.
    command_ended: Receiver<()>,
    own_request: RequestNumber,
    stall: Option<Stall>,
    /// The hang that this node has confirmed.
    open_hang: Option<OpenHang>,
}

/// A time in which all ranks of this node are stalled.
struct Stall {
    detector: HangDetector,
    next_snapshot: Instant,
}

struct OpenHang {
    since: Instant,
    /// When progress was seen again.
    resumed_at: Option<Instant>,
    /// See [`delay_of_node`].
    delay: Duration,
}

impl<'a> HangWatch<'a> {
    pub(super) fn new(
        shared: &'a Shared,
        files: &'a StackFiles,
        node: &'a Mutex<Node>,
        latest_request: &'a Mutex<LatestRequest>,
        command_ended: Receiver<()>,
    ) -> Self {
        let own_request = RequestNumber::default();
        Self {
            shared,
            files,
            node,
            latest_request,
            command_ended,
            own_request,
            stall: None,
            open_hang: None,
        }
    }

    pub(super) fn run(mut self) {
        while self.pause().is_continue() {
            if self.shared.is_stopping() {
                continue;
            }
            match self.stalled_node() {
                Some(stacks) => self.follow_stall(stacks),
                None => {
                    self.stall = None;
                    self.note_progress();
                }
            }
            let has_resumed = |hang: &OpenHang| {
                hang.resumed_at.is_some_and(|at| at.elapsed() >= RESUMPTION_TIME + hang.delay)
            };
            if self.open_hang.as_ref().is_some_and(has_resumed) {
                self.close_hang();
            }
        }
        if self.shared.termination().is_some_and(|end| end.is_clean()) && !self.shared.is_stopping()
        {
            self.close_hang();
        }
    }

    fn pause(&self) -> ControlFlow<()> {
        let until_snapshot = self.stall.as_ref().map(|it| it.next_snapshot - Instant::now());
        let pause = until_snapshot
            .filter(|time| !time.is_zero())
            .map_or(LOOK_INTERVAL, |it| it.min(LOOK_INTERVAL));
        match self.command_ended.recv_timeout(pause) {
            Err(RecvTimeoutError::Timeout) => ControlFlow::Continue(()),
            _ => ControlFlow::Break(()),
        }
    }

    /// Returns the node's stacks if all its ranks are stalled.
    fn stalled_node(&self) -> Option<Stacks> {
        // This spares the node's other ranks in a healthy task.
        if self.shared.profiler.states().contains(&RankState::Running) {
            return None;
        }
        let stacks = lock(self.node).gather(self.shared.report());
        shortest_stall(&stacks).and(Some(stacks))
    }

    fn follow_stall(&mut self, own: Stacks) {
        let delay = delay_of_node(&own);
        let is_others_turn = !delay.is_zero() && self.does_another_node_ask(delay);
        let stall = self.stall.get_or_insert_with(|| Stall {
            detector: HangDetector::default(),
            next_snapshot: Instant::now() + delay,
        });
        if is_others_turn || Instant::now() < stall.next_snapshot {
            return;
        }
        let snapshot = if own.size.is_some() && unknown_ranks(&own).is_empty() {
            Ok(StackSnapshot::of(vec![NodeAnswer { stacks: own, ..NodeAnswer::default() }]))
        } else {
            self.files.request().and_then(|request| {
                self.own_request = request;
                StackSnapshot::collect(self.files, request)
            })
        };
        let verdict =
            snapshot.as_ref().map(|snapshot| stall.detector.judge(snapshot, Instant::now()));
        log::debug!("all ranks of the node are stalled: {verdict:?}");
        stall.next_snapshot = Instant::now()
            + match verdict {
                Ok(Verdict::Progress(seconds)) => {
                    // The answers take up to a second.
                    let until_hang = Duration::from_secs_f64((HANG_SECONDS - seconds).max(1.0));
                    until_hang.min(MAX_SNAPSHOT_INTERVAL)
                }
                Ok(Verdict::Unanswered) => LOOK_INTERVAL,
                _ => MAX_SNAPSHOT_INTERVAL,
            };
        match (verdict.ok(), snapshot) {
            (Some(Verdict::Hung(seconds)), Ok(snapshot)) if !self.shared.is_stopping() => {
                self.confirm_hang(snapshot.stacks, seconds, delay);
            }
            (Some(Verdict::Progress(_)), _) => self.note_progress(),
            _ => {}
        }
    }

    fn does_another_node_ask(&self, delay: Duration) -> bool {
        let LatestRequest(request, seen_at) = *lock(self.latest_request);
        request > self.own_request && seen_at.is_some_and(|at| at.elapsed() < HANDOVER_TIME + delay)
    }

    /// Records a new hang and prints it, or updates the one that is open.
    fn confirm_hang(&mut self, stacks: Stacks, seconds: f64, delay: Duration) {
        let mut hangs = self.files.hangs();
        let known = hangs.pop_if(|hang| !hang.has_resumed);
        let is_new = known.is_none() && self.open_hang.is_none();
        let hang = Hang {
            since: Timestamp::now() - SignedDuration::from_secs_f64(seconds),
            seconds,
            has_resumed: false,
            last_output: known.map_or_else(|| self.last_output(), |hang| hang.last_output),
            stacks,
        };
        if is_new {
            (self.shared.print)(&hang, self.files.directory());
        }
        hangs.push(hang);
        self.write(&hangs);
        let since = Instant::now().checked_sub(Duration::from_secs_f64(seconds));
        self.open_hang = since.map(|since| OpenHang { since, resumed_at: None, delay });
    }

    fn last_output(&self) -> Option<Timestamp> {
        AttemptFolder::at(self.files.directory().to_owned()).last_output()
    }

    fn note_progress(&mut self) {
        if let Some(hang) = &mut self.open_hang {
            hang.resumed_at.get_or_insert_with(Instant::now);
        }
    }

    fn close_hang(&mut self) {
        let Some(OpenHang { since, resumed_at, .. }) = self.open_hang.take() else { return };
        let mut hangs = self.files.hangs();
        if let Some(hang) = hangs.last_mut().filter(|hang| !hang.has_resumed) {
            hang.has_resumed = true;
            hang.seconds = (resumed_at.unwrap_or_else(Instant::now) - since).as_secs_f64();
            (self.shared.print)(hang, self.files.directory());
            self.write(&hangs);
        }
    }

    fn write(&self, hangs: &[Hang]) {
        if let Err(error) = self.files.write_hangs(hangs) {
            log::debug!("the hang was not recorded: {error}");
        }
    }
}

/// Returns how long the node lets the nodes with lower ranks go first.
fn delay_of_node(own: &Stacks) -> Duration {
    let ranks = own.groups.iter().flat_map(|group| &group.ranks);
    let first_rank = ranks.clone().min().copied().unwrap_or(0);
    let position = f64::from(first_rank) / ranks.count().max(1) as f64;
    LOOK_INTERVAL.mul_f64((1.0 + position).log2())
}
