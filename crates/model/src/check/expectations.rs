//! What the user expects of every node.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::part::PartKind;
use super::rating::CheckMetric;

/// The worst values that are accepted: the lowest rates, and the highest latency.
type Rates = BTreeMap<CheckMetric, f64>;

/// The hardware that a node must have, and the rates that it must reach. It is also the format of
/// `check --expect`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "kebab-case", deny_unknown_fields)]
pub struct Expectations {
    /// The number of cards, however they are partitioned.
    pub gpus: Option<u32>,
    /// The number of NVLinks that must be up on each GPU.
    pub nvlinks: Option<u32>,
    /// The generation that each GPU's PCIe link must have under load.
    pub pcie_generation: Option<u32>,
    pub pcie_width: Option<u32>,
    /// The version that the GPUs' driver must have.
    pub driver: Option<String>,
    pub vbios: Option<String>,
    pub fabric_ports: Option<u32>,
    pub cores: Option<u32>,
    pub memory_gib: Option<u32>,
    /// The mount points that must be mounted and answer. Local ones must also have room.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub mounts: Vec<PathBuf>,
    /// The number format that the GPUs' rate for `burn` holds for. It is f32 without cuBLAS.
    pub burn_format: Option<String>,
    pub gpu: Rates,
    pub cpu: Rates,
    #[serde(skip_serializing_if = "Rates::is_empty")]
    pub interconnect: Rates,
    #[serde(skip_serializing_if = "Rates::is_empty")]
    pub network: Rates,
    #[serde(skip_serializing_if = "Rates::is_empty")]
    pub storage: Rates,
    pub shares: Shares,
}

impl Expectations {
    /// Returns the table of rates for a kind of part, if that kind has one.
    pub fn rates(&self, kind: PartKind) -> Option<&Rates> {
        match kind {
            PartKind::Gpu => Some(&self.gpu),
            PartKind::Cpu => Some(&self.cpu),
            PartKind::Interconnect => Some(&self.interconnect),
            PartKind::Network => Some(&self.network),
            PartKind::Storage => Some(&self.storage),
            PartKind::Port | PartKind::System | PartKind::Task => None,
        }
    }
}

/// The minimum for a rate, as a fraction of each hardware limit and of the median of its peers.
///
/// A fraction of a hardware limit fails a part only if the user has set it.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "kebab-case", deny_unknown_fields)]
pub struct Shares {
    pub memory_bus: Option<f64>,
    pub fma_units: Option<f64>,
    pub link: Option<f64>,
    pub siblings: f64,
}

impl Default for Shares {
    fn default() -> Self {
        Self { memory_bus: None, fma_units: None, link: None, siblings: 0.9 }
    }
}
