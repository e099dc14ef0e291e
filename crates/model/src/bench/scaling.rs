//! How work is divided among ranks.

use serde::{Deserialize, Serialize};

/// The kind of a scaling study.
#[derive(
    Debug,
    Clone,
    Copy,
    Default,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    strum::Display,
    strum::EnumString,
    strum::VariantNames,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum Scaling {
    /// Each rank brings its own work.
    #[default]
    Weak,
    /// The ranks share the same work.
    Strong,
}

impl Scaling {
    /// The environment variable in which a job passes its kind of scaling to its tasks.
    pub const VARIABLE: &str = "RANKWISE_SCALING";
}

/// Returns the rows and columns of the most nearly square process grid, with no more rows than columns.
pub fn squarest(ranks: u32) -> (u32, u32) {
    let rows = (1..=ranks.isqrt()).rfind(|&rows| ranks.is_multiple_of(rows)).unwrap_or(1);
    (rows, ranks / rows)
}

/// What a rate does under perfect weak scaling.
#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    Hash,
    Serialize,
    Deserialize,
    strum::Display,
    strum::EnumString,
    strum::VariantNames,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum WeakScaling {
    /// The rate is that of the whole machine, like GFLOP/s, and grows with the number of ranks.
    Linear,
    /// The rate stays the same, like timesteps/s or ns/day.
    Flat,
}
