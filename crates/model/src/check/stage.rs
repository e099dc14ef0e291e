//! The modes and the stages of `check`.

use serde::{Deserialize, Serialize};

#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize, strum::Display,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum CheckMode {
    /// Only reads what the drivers and the kernel report.
    Passive,
    /// Adds a short load on all GPUs at once.
    Quick,
    #[default]
    Full,
}

/// A test that loads the hardware. What the drivers and the kernel report is read in any case.
#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    strum::Display,
    strum::EnumString,
    strum::VariantArray,
    strum::VariantNames,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case", ascii_case_insensitive)]
pub enum Stage {
    /// The bandwidth of the memory, and the rate of the FMA units.
    Rates,
    /// The pattern test of the memory.
    Memory,
    /// Copies between the host and each GPU.
    Bus,
    /// Copies between all pairs of GPUs.
    Peer,
    /// An all-reduce over the node's GPUs.
    AllReduce,
    Burn,
    Storage,
    /// Messages between nodes.
    Network,
}

/// What a check was asked to do.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct TestPlan {
    pub mode: CheckMode,
    pub stages: Vec<Stage>,
    pub burn_seconds: f64,
}
