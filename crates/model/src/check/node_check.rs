//! What `check` has seen of a node. The verdict comes later, when all nodes can be compared.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::bench::{Role, Unit};
use crate::finding::Finding;
use crate::telemetry::Conditions;

/// The resource, and so the parameter, by which a task has one node for itself.
pub const NODE_NAME: &str = "node-name";

/// One process's share of a node: all of it, unless the launcher has dealt the GPUs out.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct NodeCheck {
    /// As the scheduler names it.
    pub host: String,
    pub parts: Vec<Part>,
    /// `None` where another process tells of them.
    pub fittings: Option<NodeInventory>,
    pub expected: Expectations,
}

/// What a node has, tested or not.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct NodeInventory {
    pub processor: String,
    pub cores: u32,
    pub memory_gib: u32,
    pub gpus: u32,
    /// As `mlx5_0:1`.
    pub ports_down: Vec<String>,
    pub ports_up: u32,
    pub fabric_gbit_per_s: u32,
}

impl NodeInventory {
    /// Of a node with the same modules, since kernels and firmware keep more or less.
    pub fn least_like_memory_gib(&self) -> u32 {
        self.memory_gib.saturating_sub(1 + self.memory_gib / 100)
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum PartKind {
    #[default]
    Gpu,
    /// With the host's memory.
    Cpu,
    /// The whole node, as seen through a job's task.
    Task,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Part {
    pub kind: PartKind,
    /// A GPU's PCI address, where it has one.
    pub name: String,
    pub uuid: Option<String>,
    pub model: String,
    /// Multiprocessors or cores. Parts are alike if these and their models are.
    pub units: u32,
    pub ratings: BTreeMap<CheckMetric, Rating>,
    /// How much memory has passed the pattern test.
    pub tested_memory: Option<String>,
    pub during_burn: Option<Conditions>,
    pub service: RasState,
    /// An error is a failure.
    pub findings: Vec<Finding>,
    /// Why not all tests have run.
    pub untested: Option<String>,
}

/// What a GPU's driver says of its set-up and its wear.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RasState {
    pub driver: Option<String>,
    pub vbios: Option<String>,
    pub power_limit_w: Option<f64>,
    /// Since the driver was loaded.
    pub uncorrected_errors: Option<u64>,
    pub repair: Option<Repair>,
    /// How many are up, and how many there are.
    pub nvlinks: Option<(u32, u32)>,
}

/// How far a GPU has come with replacing bad rows or pages of its memory.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Repair {
    Done,
    Pending,
    Failed,
}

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
    strum::VariantArray,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum CheckMetric {
    Bandwidth,
    FmaF32,
    FmaF64,
    Download,
    Readback,
    Burn,
    Hpl,
}

impl CheckMetric {
    /// Returns the role of the measurements that give this metric.
    pub fn role(self) -> Role {
        match self {
            Self::Bandwidth => Role::MemoryBandwidth,
            Self::FmaF32 => Role::FmaF32,
            Self::FmaF64 => Role::FmaF64,
            Self::Download => Role::HostToDevice,
            Self::Readback => Role::DeviceToHost,
            Self::Burn => Role::Burn,
            Self::Hpl => Role::Hpl,
        }
    }

    pub fn unit(self) -> Unit {
        match self {
            Self::Bandwidth | Self::Download | Self::Readback => Unit::GbPerS,
            Self::FmaF32 | Self::FmaF64 | Self::Burn | Self::Hpl => Unit::GflopPerS,
        }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Rating {
    pub value: f64,
    /// Only rates that were measured in the same way are compared.
    pub metric: String,
    pub limit: Option<f64>,
}

/// What a node must have and reach. It is also the format of `check --expect`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "kebab-case", deny_unknown_fields)]
pub struct Expectations {
    pub gpus: Option<u32>,
    /// Of each GPU.
    pub nvlinks: Option<u32>,
    pub fabric_ports: Option<u32>,
    pub cores: Option<u32>,
    pub memory_gib: Option<u32>,
    /// The least rates.
    pub gpu: BTreeMap<CheckMetric, f64>,
    pub cpu: BTreeMap<CheckMetric, f64>,
    pub shares: Shares,
}

/// The least that a rate may be, as a fraction of each of these.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "kebab-case", deny_unknown_fields)]
pub struct Shares {
    pub memory_bus: f64,
    pub fma_units: f64,
    pub link: f64,
    pub siblings: f64,
}

impl Default for Shares {
    /// A card with a low power limit stays far below its highest clock, and a link of half the
    /// width or speed cannot reach half of the whole one.
    fn default() -> Self {
        Self { memory_bus: 0.75, fma_units: 0.5, link: 0.5, siblings: 0.9 }
    }
}
