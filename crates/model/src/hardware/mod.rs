//! Nodes, and the cores, GPUs and NICs in them.

mod cpu_set;
mod device;
mod gpu;
mod host_list;
mod nic;
mod pci;
mod pcie_link;
mod topology;

pub use cpu_set::{CpuSet, NodeSet, ranges};
pub use device::{DeviceId, DeviceInfo, DeviceKind, Limits, MemoryKind};
pub use gpu::{Gpu, GpuRef, Vendor};
pub use host_list::{HostList, is_same_host, short_host};
pub use nic::{Fabric, Nic, Port};
pub use pci::{Attachment, PciAddress};
pub use pcie_link::PcieLink;
pub use topology::{Allowed, Core, Distance, L3Group, Locality, NumaNode, Socket, Topology};
