//! How the ranks of a node share out work without talking.

use std::os::unix::net::UnixListener;

use rankwise_linux::Rendezvous;
use rankwise_placement::RankIdentity;

/// Something that one rank does for all.
pub(super) enum Turn {
    Free(Rendezvous),
    /// Until this process ends, when the next rank that tries gets it.
    Taken {
        _place: Option<UnixListener>,
    },
}

impl Turn {
    /// `launch` is `None` for a rank without peers.
    pub(super) fn new(launch: Option<&RankIdentity>, what: &str) -> Self {
        launch.map_or(Self::Taken { _place: None }, |launch| {
            Self::Free(Rendezvous::named((&launch.id, what)))
        })
    }

    /// Where ranks cannot meet, twice is better than not at all.
    pub(super) fn try_to_take(&mut self) -> bool {
        if let Self::Free(place) = self
            && let Some(taken) = place.try_listen().transpose()
        {
            *self = Self::Taken { _place: taken.ok() };
        }
        self.is_own()
    }

    pub(super) fn is_own(&self) -> bool {
        matches!(self, Self::Taken { .. })
    }
}

/// Shows that this rank still has something, so that the last to leave it can tell.
pub(super) struct Presence {
    own: Option<UnixListener>,
    all: Vec<Rendezvous>,
}

impl Presence {
    pub(super) fn new(launch: Option<&RankIdentity>, what: &str) -> Self {
        let places = |launch: &RankIdentity| {
            let place = |rank: u32| Rendezvous::named((&launch.id, what, rank));
            Some((
                place(launch.local_rank?).try_listen().ok()?,
                (0..launch.local_size?).map(place).collect(),
            ))
        };
        let (own, all) = launch.and_then(places).unwrap_or_default();
        Self { own, all }
    }

    /// Each leaves before it looks, so of two that leave together at least one is the last.
    pub(super) fn leave_as_last(self) -> bool {
        drop(self.own);
        self.all.iter().all(|place| place.connect().is_err())
    }
}
