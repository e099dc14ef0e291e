//! What a GPU's driver reports about its settings and its faults.

use serde::{Deserialize, Serialize};

use crate::hardware::PcieLink;

/// A GPU's settings and its state of reliability, availability and serviceability (RAS).
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RasState {
    pub driver: Option<String>,
    pub vbios: Option<String>,
    /// The board's serial number.
    pub serial: Option<String>,
    pub power_limit_w: Option<f64>,
    /// The uncorrected ECC errors since the driver was loaded.
    pub uncorrected_errors: Option<u64>,
    pub repair: Option<Repair>,
    pub nvlinks: Option<NvLinks>,
    pub is_mig_enabled: bool,
    /// The driver does not tell which NVLinks are up, as in MIG mode.
    pub are_nvlinks_hidden: bool,
    /// It is missing if the GPU does not reach the host over PCIe, or does not report its link.
    pub pcie: Option<PcieState>,
}

/// A GPU's link to the host, as it was seen during a test.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct PcieState {
    /// The link that most samples under load had. Without any load, it is the best that was seen.
    pub seen: PcieLink,
    /// An idle link slows down to save power, so only a link under load can be too slow.
    pub was_under_load: bool,
    /// The best link that the card and the visible ports above it allow.
    pub capability: PcieLink,
    /// The host's ports or the user confirm the capability. A virtual machine hides the ports, and
    /// its host may be older or narrower than the card.
    pub is_capability_confirmed: bool,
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
