//! GPUs as parts of a node.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::pci::{Attachment, PciAddress};

/// GPU vendors, in order of preference: a node may also have an integrated GPU of another make.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::Display,
)]
#[serde(rename_all = "lowercase")]
pub enum Vendor {
    #[strum(to_string = "NVIDIA")]
    Nvidia,
    #[strum(to_string = "AMD")]
    Amd,
    Intel,
}

/// The unit that a rank can be given: a card, a MIG instance, an AMD partition or an Intel tile.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Gpu {
    #[serde(flatten)]
    pub at: Attachment,
    /// The index of the instance, partition or tile, if the PCI function has several.
    pub part: Option<u32>,
    pub vendor: Vendor,
    pub model: Option<String>,
    /// The UUID as the vendor's variable takes it: `GPU-...` or `MIG-...`.
    pub uuid: Option<String>,
    pub device_file: Option<String>,
    /// Whether the process can open the GPU. A device cgroup or a container may prevent that.
    pub accessible: bool,
}

impl Gpu {
    pub fn new(vendor: Vendor, at: Attachment) -> Self {
        Self {
            at,
            part: None,
            vendor,
            model: None,
            uuid: None,
            device_file: None,
            accessible: true,
        }
    }

    pub fn is_mig(&self) -> bool {
        self.vendor == Vendor::Nvidia && self.part.is_some()
    }

    pub fn named(&self, name: impl ToString) -> GpuRef {
        GpuRef {
            name: name.to_string(),
            pci: Some(self.at.pci),
            part: self.part,
            uuid: self.uuid.clone(),
        }
    }
}

/// A GPU as one process knows it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct GpuRef {
    /// The GPU's entry in a variable such as `CUDA_VISIBLE_DEVICES`.
    pub name: String,
    /// The PCI address, which is `None` if the GPU is known only from that variable.
    pub pci: Option<PciAddress>,
    pub part: Option<u32>,
    pub uuid: Option<String>,
}

impl GpuRef {
    pub fn unlocated(name: impl ToString) -> Self {
        Self { name: name.to_string(), pci: None, part: None, uuid: None }
    }

    /// Returns a key that is the same for one GPU in all processes, whatever they call it.
    pub fn identity(&self) -> String {
        self.uuid.clone().unwrap_or_else(|| self.to_string())
    }

    /// Returns the PCI address, or the name if the address is unknown.
    pub fn address(&self) -> String {
        self.pci.map_or_else(|| self.name.clone(), |pci| pci.to_string())
    }
}

impl fmt::Display for GpuRef {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.address())?;
        self.part.map_or(Ok(()), |part| write!(f, "/{part}"))
    }
}
