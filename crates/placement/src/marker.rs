//! What `bind` leaves in the environment, so that an inner `bind` and `where` can tell its work
//! from the user's.

use std::collections::BTreeMap;

use rankwise_model::env::Env;
use serde::{Deserialize, Serialize};

use crate::RankIdentity;
use crate::judge::PlacedBy;

pub(crate) const VARIABLE: &str = "RANKWISE_BINDING";

#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Marker {
    /// The launch, the local rank and the local size.
    pub rank: (String, Option<u32>, Option<u32>),
    pub placed_by: PlacedBy,
    /// The names of the rank's own GPUs, of all that it may see.
    pub gpus: Vec<String>,
    /// The thread and NIC variables that `bind` chose.
    pub chosen: BTreeMap<String, String>,
}

impl Marker {
    pub(crate) fn read(env: &Env) -> Option<Self> {
        serde_json::from_str(env.get(VARIABLE)?).ok()
    }

    /// The marker, if it is this very rank that was bound.
    pub(crate) fn of(launch: &RankIdentity, env: &Env) -> Option<Self> {
        Self::read(env).filter(|marker| marker.rank == Self::rank_in(launch))
    }

    pub(crate) fn rank_in(launch: &RankIdentity) -> (String, Option<u32>, Option<u32>) {
        (launch.id.clone(), launch.local_rank, launch.local_size)
    }

    pub(crate) fn to_value(&self) -> String {
        serde_json::to_string(self).expect("strings can be written")
    }
}
