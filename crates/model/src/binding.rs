//! Where a rank is meant to run, and where it was seen.

use std::collections::BTreeSet;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::hardware::{CpuSet, GpuRef, ranges};

/// NUMA nodes by the kernel's numbers.
pub type NodeSet = BTreeSet<u32>;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum MemoryMode {
    /// Pages go next to the thread that first touches them.
    #[default]
    Default,
    /// Pages go to the nodes until they are full.
    Preferred,
    /// Pages go nowhere else.
    Bind,
    Interleave,
    /// The kernel would not say.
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
    /// Those that the rank is to use. It may see more.
    pub gpus: Vec<GpuRef>,
    pub nics: Vec<String>,
    /// The threads of an OpenMP team, where that is settled.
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
    /// All that its runtime shows it, in the runtime's order.
    pub visible_gpus: Vec<GpuRef>,
    /// Whether the runtime itself listed them; otherwise they follow from the variables.
    pub gpus_from_runtime: bool,
    /// The value of the vendor's variable.
    pub gpu_variable: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ThreadBinding {
    /// Its number in the OpenMP team, or its position in the process.
    pub thread: u32,
    /// The hardware thread that it last ran on.
    pub hwt: u32,
    pub cpus: CpuSet,
}
