//! Where a rank is meant to run, and where it was observed.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::hardware::{CpuSet, GpuRef, NodeSet, ranges};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum MemoryMode {
    /// Pages are allocated on the NUMA node of the thread that first touches them.
    #[default]
    Default,
    /// Pages are allocated on the given nodes until those are full.
    Preferred,
    /// Pages are allocated only on the given nodes.
    Bind,
    Interleave,
    /// The policy could not be read.
    Unknown,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct MemoryPolicy {
    pub mode: MemoryMode,
    pub nodes: NodeSet,
}

impl fmt::Display for MemoryPolicy {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}", self.mode)?;
        if self.nodes.is_empty() { Ok(()) } else { write!(f, ":{}", ranges(self.nodes.clone())) }
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Binding {
    pub cpus: CpuSet,
    pub memory: MemoryPolicy,
    /// The GPUs that the rank is to use. It may see more.
    pub gpus: Vec<GpuRef>,
    pub nics: Vec<String>,
    /// The number of threads in an OpenMP team, if it is known.
    pub threads: Option<u32>,
}

/// A rank as it really runs.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ObservedBinding {
    pub rank: u32,
    pub local_rank: u32,
    pub host: String,
    pub pid: u32,
    pub program: String,
    pub binding: Binding,
    pub threads: Vec<ThreadBinding>,
    /// All GPUs that the runtime shows to the rank, in the runtime's order.
    pub visible_gpus: Vec<GpuRef>,
    /// Whether the runtime itself listed the visible GPUs. If not, they come from the environment.
    pub gpus_from_runtime: bool,
    /// The value of `CUDA_VISIBLE_DEVICES`, or of the other vendor's variable.
    pub gpu_variable: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ThreadBinding {
    /// The thread's number in the OpenMP team, or its index in the process.
    pub thread: u32,
    /// The hardware thread that the thread last ran on.
    pub hwt: u32,
    pub cpus: CpuSet,
}
