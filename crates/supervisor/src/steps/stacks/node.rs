//! Gathers the stacks of a node's ranks from all its supervisors.

use std::io;
use std::os::unix::net::{UnixListener, UnixStream};
use std::time::{Duration, Instant};

use itertools::Itertools;
use rankwise_linux::Rendezvous;
use rankwise_model::stacks::{RankStack, RankState, StackGroup, Stacks};
use rankwise_process::channel::{Received, Receiver, Sender};
use rankwise_stacks::merge;
use serde::{Deserialize, Serialize};

use super::gpus::{GpuReport, with_gpus};

/// A supervisor that has not answered by then is silent, and must not silence its whole node.
const FOLLOWER_TIMEOUT: Duration = Duration::from_millis(1200);

/// What one supervisor knows.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Report {
    pub size: Option<u32>,
    pub ranks: Vec<RankStack>,
    pub gpus: Vec<GpuReport>,
}

pub(super) struct Node {
    listener: UnixListener,
    followers: Vec<Follower>,
    /// Counts the questions, so that a late answer is not taken for a new one.
    round: u64,
    /// The ranks of the supervisors that have gone.
    exited: Vec<StackGroup>,
}

struct Follower {
    questions: Sender<u64>,
    answers: Receiver<(u64, Report)>,
    /// The follower's ranks, without their stacks.
    ranks: Vec<StackGroup>,
    has_gone: bool,
}

impl Node {
    pub(super) fn new(listener: UnixListener, exited: Vec<StackGroup>) -> io::Result<Self> {
        listener.set_nonblocking(true)?;
        Ok(Self { listener, followers: Vec::new(), round: 0, exited })
    }

    /// Takes in the supervisors that have started, and returns whether there were any.
    pub(super) fn accept_followers(&mut self) -> bool {
        let before = self.followers.len();
        let streams = self.listener.incoming().map_while(Result::ok);
        self.followers.extend(streams.filter(Rendezvous::is_own_user).flat_map(Follower::new));
        self.followers.len() > before
    }

    pub(super) fn has_followers(&mut self) -> bool {
        self.accept_followers();
        !self.followers.is_empty()
    }

    pub(super) fn gather(&mut self, own: Report) -> Stacks {
        self.round += 1;
        for follower in &self.followers {
            let _ = follower.questions.send(&self.round);
        }
        let deadline = Instant::now() + FOLLOWER_TIMEOUT;
        let mut reports = vec![own];
        let mut groups = Vec::new();
        for follower in &mut self.followers {
            match follower.receive(self.round, deadline) {
                Some(report) => reports.push(report),
                None if follower.has_gone => {
                    self.exited.extend(follower.ranks_in(RankState::Exited))
                }
                None => groups.extend(follower.ranks_in(RankState::Silent)),
            }
        }
        self.followers.retain(|follower| !follower.has_gone);
        self.exited =
            merge([Stacks { size: None, groups: std::mem::take(&mut self.exited) }]).groups;

        let size = reports.iter().filter_map(|report| report.size).max();
        let gpus = reports.iter().flat_map(|report| report.gpus.clone()).collect_vec();
        let ranks = reports.into_iter().flat_map(|report| report.ranks);
        groups.extend(ranks.map(|rank| with_gpus(rank, &gpus)).chain(self.exited.clone()));
        merge([Stacks { size, groups }])
    }
}

impl Follower {
    fn new(stream: UnixStream) -> io::Result<Self> {
        // A follower that is stopped reads no questions, and they would fill the socket in the end.
        stream.set_write_timeout(Some(Duration::from_millis(1)))?;
        let questions = Sender::new(stream.try_clone()?);
        Ok(Self { questions, answers: Receiver::new(stream), ranks: Vec::new(), has_gone: false })
    }

    fn receive(&mut self, round: u64, deadline: Instant) -> Option<Report> {
        loop {
            match self.answers.receive(deadline.saturating_duration_since(Instant::now())) {
                Received::Message((answered, report)) if answered == round => {
                    let bare =
                        |rank: &RankStack| rank.group.clone().without_stack(rank.group.state);
                    self.ranks = report.ranks.iter().map(bare).collect();
                    return Some(report);
                }
                Received::Message(_) => {}
                Received::TimedOut => return None,
                Received::Closed => {
                    self.has_gone = true;
                    return None;
                }
            }
        }
    }

    fn ranks_in(&self, state: RankState) -> impl Iterator<Item = StackGroup> {
        self.ranks.iter().map(move |group| StackGroup { state, ..group.clone() })
    }
}
