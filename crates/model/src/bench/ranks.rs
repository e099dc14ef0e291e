//! Words for work that is spread over ranks.

use serde::{Deserialize, Serialize};

/// A program of one family under the other's launcher runs as so many silent copies of rank 0.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
pub enum MpiFamily {
    #[strum(to_string = "Open MPI")]
    OpenMpi,
    /// Also Intel MPI, MVAPICH and Cray's.
    #[strum(to_string = "MPICH")]
    Mpich,
}

impl MpiFamily {
    /// Tells the family from a library's soname, or from the name of its file.
    pub fn of_library(name: &str) -> Option<Self> {
        let (library, version) = name.split_once(".so.")?;
        match (library, version.split('.').next()?) {
            ("libmpi", "40" | "20") => Some(Self::OpenMpi),
            ("libmpi" | "libmpich", "12") => Some(Self::Mpich),
            _ => None,
        }
    }

    /// What its launcher is called where both families are installed.
    pub fn own_launcher(self) -> &'static str {
        if self == Self::OpenMpi { "mpirun.openmpi" } else { "mpirun.mpich" }
    }

    /// What it needs for `srun --mpi`.
    pub fn plugin(self) -> &'static str {
        if self == Self::OpenMpi { "pmix" } else { "pmi2" }
    }
}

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
    /// By which a job tells its tasks.
    pub const VARIABLE: &str = "RANKWISE_SCALING";
}

/// The rows and columns of the squarest mesh of so many ranks, with no more rows than columns.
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
