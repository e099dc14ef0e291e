//! What `check` measured on a node. The verdict comes later, when all nodes can be compared.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::bench::{Role, Unit};
use crate::finding::Finding;
use crate::telemetry::Conditions;

/// The name of the resource, and so of the parameter, that gives a task one particular node.
pub const NODE_NAME: &str = "node-name";

/// What one process tested: the whole node, unless the launcher divided its GPUs among ranks.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct NodeCheck {
    /// The scheduler's name for the node.
    pub host: String,
    pub parts: Vec<Part>,
    /// Only one process on each node records the inventory.
    #[serde(rename = "fittings")]
    pub inventory: Option<NodeInventory>,
    pub expected: Expectations,
}

/// The hardware that a node has, whether or not it was tested.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct NodeInventory {
    pub processor: String,
    pub cores: u32,
    pub memory_gib: u32,
    pub gpus: u32,
    /// The names of the fabric ports that are down, such as `mlx5_0:1`.
    pub ports_down: Vec<String>,
    pub ports_up: u32,
    pub fabric_gbit_per_s: u32,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum PartKind {
    #[default]
    Gpu,
    /// The CPU together with the host's memory.
    Cpu,
    /// The whole node, as seen through a job's task.
    Task,
}

/// The results of one GPU, one CPU or one task.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Part {
    pub kind: PartKind,
    /// The name in the table, which for a GPU is its PCI address if it has one.
    pub name: String,
    pub uuid: Option<String>,
    pub model: String,
    /// The number of multiprocessors or cores. Parts are compared if it and their model are equal.
    pub units: u32,
    pub ratings: BTreeMap<CheckMetric, Rating>,
    /// The amount of memory that has passed the pattern test.
    pub tested_memory: Option<String>,
    pub during_burn: Option<Conditions>,
    #[serde(rename = "service")]
    pub ras: RasState,
    /// Any error among the findings makes the part fail.
    pub findings: Vec<Finding>,
    /// The reason why not all tests have run.
    pub untested: Option<String>,
}

/// A GPU's settings and its state of reliability, availability and serviceability (RAS).
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RasState {
    pub driver: Option<String>,
    pub vbios: Option<String>,
    pub power_limit_w: Option<f64>,
    /// The uncorrected ECC errors since the driver was loaded.
    pub uncorrected_errors: Option<u64>,
    pub repair: Option<Repair>,
    pub nvlinks: Option<NvLinks>,
}

/// The counts of a GPU's NVLinks. Records have them as `[up, total]`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "[u32; 2]", into = "[u32; 2]")]
pub struct NvLinks {
    pub up: u32,
    pub total: u32,
}

impl From<[u32; 2]> for NvLinks {
    fn from([up, total]: [u32; 2]) -> Self {
        Self { up, total }
    }
}

impl From<NvLinks> for [u32; 2] {
    fn from(NvLinks { up, total }: NvLinks) -> Self {
        [up, total]
    }
}

/// The state of a GPU's row remapping or page retirement.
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
    /// The benchmark's own name for the result. Only rates with the same name are compared.
    pub metric: String,
    pub limit: Option<f64>,
}

/// The hardware that a node must have, and the rates that it must reach. It is also the format of `check --expect`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "kebab-case", deny_unknown_fields)]
pub struct Expectations {
    pub gpus: Option<u32>,
    /// The number of NVLinks that must be up on each GPU.
    pub nvlinks: Option<u32>,
    pub fabric_ports: Option<u32>,
    pub cores: Option<u32>,
    pub memory_gib: Option<u32>,
    /// The minimum rates of each GPU, and below of the CPU.
    pub gpu: BTreeMap<CheckMetric, f64>,
    pub cpu: BTreeMap<CheckMetric, f64>,
    pub shares: Shares,
}

/// The minimum for a rate, as a fraction of each hardware limit and of the median of its peers.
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
