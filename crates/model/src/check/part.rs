//! The results for one part of a node.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::ras::RasState;
use super::rating::{CheckMetric, Rating};
use crate::finding::Finding;
use crate::telemetry::Conditions;

/// The kinds of part, in the order in which they are shown.
#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
#[serde(rename_all = "lowercase")]
pub enum PartKind {
    #[default]
    Gpu,
    /// The CPU together with the host's memory.
    Cpu,
    /// The links between the node's GPUs, taken together.
    Interconnect,
    /// An InfiniBand or RoCE port.
    Port,
    /// The node's connection to the other nodes.
    Network,
    /// The file system under one directory.
    Storage,
    /// The operating system: its log, its processes and its mounts.
    System,
    /// The whole node, as seen through a job's task.
    Task,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Part {
    pub kind: PartKind,
    /// The name in the table, which for a GPU is its PCI address if it has one.
    pub name: String,
    pub uuid: Option<String>,
    pub model: String,
    /// The number of multiprocessors, cores or GPUs. Parts are compared if it and their model are equal.
    pub units: u32,
    /// Other nodes may use this file system too. They compete for it, so its rates are not compared.
    pub is_shared: bool,
    /// The version of a network adapter's firmware.
    pub firmware: Option<String>,
    pub ratings: BTreeMap<CheckMetric, Rating>,
    /// For each rate of a CPU, the fraction of the time that its threads waited for a core.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub core_waits: BTreeMap<CheckMetric, f64>,
    /// The amount of memory that has passed the pattern test.
    pub tested_memory: Option<String>,
    /// The memory keeps its ECC bits among the data, as GDDR does, which costs bandwidth.
    pub has_inline_ecc: bool,
    pub during_burn: Option<Conditions>,
    #[serde(rename = "service")]
    pub ras: RasState,
    /// The error counters, by the names that the driver's documentation gives them.
    pub error_counts: BTreeMap<String, ErrorCount>,
    /// Any error among the findings makes the part fail.
    pub findings: Vec<Finding>,
    /// The reason why not all tests have run. Such a part cannot pass.
    pub untested: Option<String>,
    /// The checks that this machine does not offer to this user. The part can pass without them,
    /// and its verdict names them.
    pub untested_checks: Vec<UntestedCheck>,
}

impl Part {
    /// The reason why a check has left the GPU of another job untested.
    pub const NOT_ALLOCATED: &str = "it is not allocated to this job";

    /// Checks that the check had no access to this GPU, and so has learned nothing about it.
    pub fn was_not_allocated(&self) -> bool {
        // The second wording is that of release 0.1.0.
        matches!(self.untested.as_deref(), Some(Self::NOT_ALLOCATED | "it is not this job's"))
    }

    /// Returns the part that stands for the operating system, without any results.
    pub fn system() -> Self {
        Self { kind: PartKind::System, name: "system".to_owned(), ..Self::default() }
    }

    /// Returns the number format of a GPU's burn test, such as `bf16`.
    pub fn gpu_burn_format(&self) -> Option<&str> {
        let burn = self.ratings.get(&CheckMetric::Burn).filter(|_| self.kind == PartKind::Gpu)?;
        burn.metric.strip_prefix("burn-")
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ErrorCount {
    /// The counter's value at the end of the test.
    pub total: u64,
    /// The errors during the test.
    pub new: u64,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct UntestedCheck {
    /// A short name, such as "past Xids".
    pub name: String,
    /// A clause that gives the reason, such as "only root may read the kernel log".
    pub reason: String,
}

impl UntestedCheck {
    pub fn new(name: impl Into<String>, reason: impl ToString) -> Self {
        Self { name: name.into(), reason: reason.to_string() }
    }
}
