//! How the ranks of a node divide work without talking to each other.

use std::os::unix::net::UnixListener;

use rankwise_linux::Rendezvous;
use rankwise_placement::RankIdentity;

/// The lead in some work that one rank does for all ranks of its node.
pub(super) enum Leadership {
    Follower(Rendezvous),
    /// This rank leads until it exits, and then the next rank that tries takes over.
    Leader {
        _lock: Option<UnixListener>,
    },
}

impl Leadership {
    /// A rank without `peers` always leads.
    pub(super) fn new(peers: Option<&RankIdentity>, work: &str) -> Self {
        match peers {
            Some(identity) => Self::Follower(Rendezvous::named((&identity.id, work))),
            None => Self::Leader { _lock: None },
        }
    }

    /// Takes the lead if it is free. If the lock fails, doing the work twice is better than not at all.
    pub(super) fn try_to_lead(&mut self) -> bool {
        if let Self::Follower(rendezvous) = self
            && let Some(lock) = rendezvous.try_listen().transpose()
        {
            *self = Self::Leader { _lock: lock.ok() };
        }
        self.is_leader()
    }

    pub(super) fn is_leader(&self) -> bool {
        matches!(self, Self::Leader { .. })
    }
}

/// Shows that this rank still has a GPU, so that the last rank to leave the GPU can tell.
#[derive(Default)]
pub(super) struct Membership {
    own_lock: Option<UnixListener>,
    all_ranks: Vec<Rendezvous>,
}

impl Membership {
    pub(super) fn new(peers: Option<&RankIdentity>, gpu: &str) -> Self {
        let join = |identity: &RankIdentity| {
            let of_rank = |rank: u32| Rendezvous::named((&identity.id, gpu, rank));
            Some(Self {
                own_lock: of_rank(identity.local_rank?).try_listen().ok()?,
                all_ranks: (0..identity.local_size?).map(of_rank).collect(),
            })
        };
        peers.and_then(join).unwrap_or_default()
    }

    /// Leaves, and returns whether no other rank is left. Each rank leaves before it looks, so of two
    /// that leave together at least one is the last.
    pub(super) fn leave_as_last(self) -> bool {
        drop(self.own_lock);
        self.all_ranks.iter().all(|rank| rank.connect().is_err())
    }
}
