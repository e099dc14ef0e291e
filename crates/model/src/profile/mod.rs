//! Where a rank's time went: its categories, its stacks, and how both changed over the run.

mod category;
mod frame;
mod stack;

use std::collections::BTreeSet;

pub use category::{Breakdown, Category};
pub use frame::{Frame, Origin, innermost_user_frame};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
pub use stack::{Stack, StackTable, StackTime, ThreadRole};

/// The profile of one rank, from its start to its end or to the last snapshot.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Profile {
    pub host: String,
    pub rank: u32,
    /// The processes that did the rank's work, by which its GPUs are found.
    pub pids: BTreeSet<u32>,
    pub started: Timestamp,
    pub samples: u64,
    /// The rank's wall time in consecutive parts of `part_seconds` each.
    pub parts: Vec<Breakdown>,
    pub part_seconds: f64,
    pub stacks: StackTable,
    /// The bytes that passed through read and write calls, on files, pipes and sockets alike.
    pub bytes_read: u64,
    pub bytes_written: u64,
    /// The time for which the rank could have run but had no core, in any category.
    pub core_wait_seconds: f64,
    /// How fast the rank's core ran a fixed loop, in rounds per microsecond.
    pub core_speed: Option<f64>,
    /// The largest number of the data loader's worker processes at one time.
    pub loader_workers: u32,
    /// A deep-learning framework had its GPU code loaded.
    pub uses_gpu_framework: bool,
    /// NCCL or RCCL was at work, so a wait for the GPU may be a wait for other ranks.
    pub uses_nccl: bool,
    pub restriction: Option<Restriction>,
    /// The step of a user's batch script that the rank belongs to. Each step numbers its ranks from 0.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub step: Option<Step>,
    /// The name of the process that has done most of the rank's work.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub program: Option<String>,
}

/// A group of ranks that a user's batch script has started together.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Step {
    /// The commands that the script runs itself, without a launcher.
    Script,
    /// The job step with this id, which srun has started.
    Slurm(u32),
    /// The ranks of an mpirun or a torchrun, by a number that is the same on all their nodes.
    Launch(u64),
}

impl Profile {
    /// Returns the breakdown of the whole run.
    pub fn total(&self) -> Breakdown {
        self.parts.iter().sum()
    }
}

/// What the system kept the profiler from reading.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Restriction {
    pub lacks_running_stacks: bool,
    pub lacks_blocked_stacks: bool,
    pub lacks_python_stacks: bool,
    /// The calls that were refused, and the settings that explain it.
    pub cause: String,
}
