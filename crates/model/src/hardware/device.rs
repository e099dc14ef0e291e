//! The devices that benchmarks run on, and their properties.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use serde_with::{DeserializeFromStr, SerializeDisplay};
use uuid::Uuid;

use super::pci::PciAddress;
use crate::ParseError;
use crate::bench::Precision;

/// How a user names a device. The index holds only within one process's environment; a GPU's
/// identity is in its [`DeviceInfo`].
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, SerializeDisplay, DeserializeFromStr,
)]
pub enum DeviceId {
    Cuda(u32),
    OpenCl(u32),
    Cpu,
}

impl FromStr for DeviceId {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let name = text.trim().to_ascii_lowercase();
        let id = match name.split_once(':') {
            Some(("cuda", index)) => index.parse().ok().map(Self::Cuda),
            Some(("opencl", index)) => index.parse().ok().map(Self::OpenCl),
            _ => (name == "cpu").then_some(Self::Cpu),
        };
        id.ok_or_else(|| ParseError::new(text, "a device (cuda:N, opencl:N or cpu)"))
    }
}

impl fmt::Display for DeviceId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Cuda(index) => write!(f, "cuda:{index}"),
            Self::OpenCl(index) => write!(f, "opencl:{index}"),
            Self::Cpu => f.write_str("cpu"),
        }
    }
}

/// The silicon behind a device: an OpenCL device can be the host's own cores.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum DeviceKind {
    Gpu,
    Cpu,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum MemoryKind {
    /// The device has its own memory.
    #[default]
    Dedicated,
    /// Its own memory keeps the ECC bits among the data, as GDDR does, which costs bandwidth.
    WithInlineEcc,
    /// It uses the host's memory, as a CPU, an APU or an integrated GPU does.
    Host,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct DeviceInfo {
    pub id: DeviceId,
    pub kind: DeviceKind,
    pub name: String,
    pub uuid: Option<Uuid>,
    pub pci: Option<PciAddress>,
    /// The number of the partition, if an AMD card is divided into several.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub partition: Option<u32>,
    pub driver: Option<String>,
    /// A GPU's multiprocessors, or the physical CPU cores that this process may use.
    pub compute_units: u32,
    pub memory_bytes: u64,
    #[serde(default)]
    pub memory_kind: MemoryKind,
    /// The size of the last-level cache, if the device reports it.
    pub cache_bytes: Option<u64>,
    pub has_f64: bool,
    pub limits: Limits,
}

impl DeviceInfo {
    /// Returns whether both describe one physical GPU, perhaps through different interfaces.
    pub fn is_same_gpu(&self, other: &Self) -> bool {
        let is_same_card = self.uuid.is_some() && self.uuid == other.uuid
            || self.pci.is_some() && self.pci == other.pci;
        is_same_card
            && self.partition.zip(other.partition).is_none_or(|(own, others)| own == others)
    }
}

/// A device's theoretical peak rates, if they follow from its properties.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Limits {
    pub memory_gb_per_s: Option<f64>,
    /// The bandwidth of the link to the host, in one direction.
    pub link_gb_per_s: Option<f64>,
    pub fma_f32_gflop_per_s: Option<f64>,
    pub fma_f64_gflop_per_s: Option<f64>,
}

impl Limits {
    /// Returns the peak of the FMA units. The matrix units, which run the other formats, report none.
    pub fn fma_gflop_per_s(&self, precision: Precision) -> Option<f64> {
        match precision {
            Precision::F32 => self.fma_f32_gflop_per_s,
            Precision::F64 => self.fma_f64_gflop_per_s,
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_read_in_any_case_and_print_in_one() {
        for (typed, printed) in [("CUDA:1", "cuda:1"), ("OpenCL:0", "opencl:0"), (" cpu", "cpu")] {
            assert_eq!(typed.parse::<DeviceId>().unwrap().to_string(), printed);
        }
    }

    #[test]
    fn a_name_without_a_whole_index_is_refused() {
        for text in ["cuda", "cuda:", "cuda:-1", "gpu:0", "cpu:0", "0", ""] {
            assert!(text.parse::<DeviceId>().is_err(), "{text}");
        }
    }
}
