//! What a GPU's driver reports about its settings and its faults.

use serde::{Deserialize, Serialize};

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
