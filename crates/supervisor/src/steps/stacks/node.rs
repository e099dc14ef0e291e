//! Gathers the stacks of a node's ranks from all its supervisors.

use std::os::unix::net::UnixListener;
use std::time::{Duration, Instant};

use itertools::Itertools;
use rankwise_model::stacks::{RankStack, RankState, StackGroup, Stacks};
use rankwise_process::channel::Received;
use rankwise_stacks::merge;
use serde::{Deserialize, Serialize};

use super::gpus::{GpuReport, with_gpus};
use crate::node_leader::FollowerLink;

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
    round: u64,
    /// The ranks of the supervisors that have gone.
    exited: Vec<StackGroup>,
}

struct Follower {
    link: FollowerLink<Report>,
    /// The follower's ranks, without their stacks.
    ranks: Vec<StackGroup>,
    has_gone: bool,
}

impl Node {
    pub(super) fn new(listener: UnixListener, exited: Vec<StackGroup>) -> Self {
        Self { listener, followers: Vec::new(), round: 0, exited }
    }

    /// Takes in the supervisors that have started, and returns whether there were any.
    pub(super) fn accept_followers(&mut self) -> bool {
        let before = self.followers.len();
        let follower = |link| Follower { link, ranks: Vec::new(), has_gone: false };
        self.followers.extend(FollowerLink::accept(&self.listener).map(follower));
        self.followers.len() > before
    }

    pub(super) fn has_followers(&mut self) -> bool {
        self.accept_followers();
        !self.followers.is_empty()
    }

    pub(super) fn gather(&mut self, own: Report) -> Stacks {
        self.round += 1;
        for follower in &self.followers {
            follower.link.ask(self.round);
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
    fn receive(&mut self, round: u64, deadline: Instant) -> Option<Report> {
        match self.link.receive(round, deadline) {
            Received::Message(report) => {
                let bare = |rank: &RankStack| rank.group.clone().without_stack(rank.group.state);
                self.ranks = report.ranks.iter().map(bare).collect();
                Some(report)
            }
            Received::TimedOut => None,
            Received::Closed => {
                self.has_gone = true;
                None
            }
        }
    }

    fn ranks_in(&self, state: RankState) -> impl Iterator<Item = StackGroup> {
        self.ranks.iter().map(move |group| StackGroup { state, ..group.clone() })
    }
}
