//! The cards that connect a node to the fabric.

use serde::{Deserialize, Serialize};

use super::pci::Attachment;

/// Fabrics, in order of preference. On a node with InfiniBand, RoCE serves storage. On a node with
/// EFA, InfiniBand only manages the NVLink switches.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, strum::Display,
)]
#[serde(rename_all = "lowercase")]
pub enum Fabric {
    Slingshot,
    #[strum(to_string = "EFA")]
    Efa,
    InfiniBand,
    #[strum(to_string = "Omni-Path")]
    OmniPath,
    #[strum(to_string = "RoCE")]
    Roce,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Nic {
    /// The device name, such as `mlx5_0` or `cxi0`, or the PCI address if no driver has named it.
    pub name: String,
    #[serde(flatten)]
    pub at: Attachment,
    pub fabric: Fabric,
    /// The RDMA ports. A NIC without a verbs driver has none.
    pub ports: Vec<Port>,
    /// The speed of the PCIe link, if that is known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pcie_gbit_per_s: Option<u32>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Port {
    pub number: u32,
    /// Whether the link is up and the process can open the device.
    pub usable: bool,
    pub gbit_per_s: Option<u32>,
    /// InfiniBand's subnet prefix. Ports on different subnets cannot reach each other.
    pub subnet: Option<String>,
}

impl Nic {
    pub fn usable_ports(&self) -> impl Iterator<Item = &Port> {
        self.ports.iter().filter(|port| port.usable)
    }

    /// Returns the rate of the fastest usable port.
    pub fn port_gbit_per_s(&self) -> Option<u32> {
        self.usable_ports().filter_map(|port| port.gbit_per_s).max()
    }

    /// Returns the lower of the port's rate and the PCIe link's rate, as far as they are known.
    pub fn gbit_per_s(&self) -> Option<u32> {
        self.port_gbit_per_s().into_iter().chain(self.pcie_gbit_per_s).min()
    }

    pub fn is_down(&self) -> bool {
        !self.ports.is_empty() && self.usable_ports().next().is_none()
    }
}
