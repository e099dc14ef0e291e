//! The variable that `bind` leaves in the environment. From it, a nested `bind` and `where` learn
//! which settings are rankwise's and which are the user's.

use std::collections::BTreeMap;

use rankwise_model::env::Env;
use serde::{Deserialize, Serialize};

use crate::judge::PlacedBy;

pub(crate) const VARIABLE: &str = "RANKWISE_BINDING";

#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Marker {
    /// The rank that was bound. Ranks of a nested launch inherit the marker, but have other keys.
    pub rank: RankKey,
    pub placed_by: PlacedBy,
    /// The names of the GPUs that the rank is to use. It may see more.
    pub gpus: Vec<String>,
    /// The thread and NIC variables that `bind` set because the user had not.
    pub defaults: BTreeMap<String, String>,
}

#[derive(Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct RankKey {
    pub launch_id: String,
    pub local_rank: Option<u32>,
    pub local_size: Option<u32>,
}

impl Marker {
    pub(crate) fn read(env: &Env) -> Option<Self> {
        serde_json::from_str(env.get(VARIABLE)?).ok()
    }

    pub(crate) fn to_json(&self) -> String {
        serde_json::to_string(self).expect("a marker has only strings and numbers")
    }
}
