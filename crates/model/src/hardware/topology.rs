//! What a node has, and how near its parts are to each other.

use serde::{Deserialize, Serialize};

use super::cpu_set::{CpuSet, NodeSet};
use super::gpu::{Gpu, GpuRef};
use super::nic::Nic;
use super::pci::Attachment;

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Topology {
    #[serde(rename = "packages")]
    pub sockets: Vec<Socket>,
    pub numa_nodes: Vec<NumaNode>,
    pub l3_groups: Vec<L3Group>,
    /// The cores in topology order: by socket, then by NUMA node, then by L3 group.
    pub cores: Vec<Core>,
    /// The GPUs by vendor, in the order in which the vendor's runtime numbers them.
    pub gpus: Vec<Gpu>,
    pub nics: Vec<Nic>,
    /// All IP interfaces, which UCX can also be told to use.
    pub interfaces: Vec<String>,
    pub allowed: Allowed,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Socket {
    pub id: u32,
    pub cpus: CpuSet,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct NumaNode {
    pub id: u32,
    /// The local CPUs. A memory-only node has none.
    pub cpus: CpuSet,
    pub memory_bytes: Option<u64>,
    /// The firmware's distance to each node, as (node, distance). The local distance is 10.
    pub distances: Vec<(u32, u32)>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct L3Group {
    pub cpus: CpuSet,
    pub bytes: Option<u64>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Core {
    /// The core's hardware threads.
    pub cpus: CpuSet,
}

/// The process's cpuset, beyond which it cannot set its affinity or its memory policy.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Allowed {
    pub cpus: CpuSet,
    pub mems: NodeSet,
}

/// How far some CPUs are from a [`Locality`], from near to far.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Distance {
    Local,
    SameNumaNode,
    SameSocket,
    Remote,
}

/// Some CPUs, such as a GPU's local ones, with all CPUs of their NUMA nodes and of their sockets.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Locality {
    pub cpus: CpuSet,
    pub numa_nodes: CpuSet,
    pub sockets: CpuSet,
}

impl Locality {
    /// Returns the distance to the nearest of `cpus`.
    pub fn distance_to(&self, cpus: &CpuSet) -> Distance {
        if self.cpus.intersects(cpus) {
            Distance::Local
        } else if self.numa_nodes.intersects(cpus) {
            Distance::SameNumaNode
        } else if self.sockets.intersects(cpus) {
            Distance::SameSocket
        } else {
            Distance::Remote
        }
    }
}

impl Topology {
    pub fn cpus(&self) -> CpuSet {
        self.cores.iter().map(|core| &core.cpus).collect()
    }

    /// Returns the hardware threads that each core has in `cpus`, in topology order.
    pub fn cores_in(&self, cpus: &CpuSet) -> Vec<CpuSet> {
        self.cores.iter().map(|core| &core.cpus & cpus).filter(|core| !core.is_empty()).collect()
    }

    pub fn core_count(&self, cpus: &CpuSet) -> usize {
        self.cores.iter().filter(|core| core.cpus.intersects(cpus)).count()
    }

    pub fn numa_node(&self, id: u32) -> Option<&NumaNode> {
        self.numa_nodes.iter().find(|node| node.id == id)
    }

    pub fn numa_nodes_of<'a>(&'a self, cpus: &'a CpuSet) -> impl Iterator<Item = &'a NumaNode> {
        self.numa_nodes.iter().filter(|node| node.cpus.intersects(cpus))
    }

    pub fn locality(&self, cpus: &CpuSet) -> Locality {
        let sockets = self.sockets.iter().map(|socket| &socket.cpus);
        Locality {
            cpus: cpus.clone(),
            numa_nodes: self.numa_nodes_of(cpus).map(|node| &node.cpus).chain([cpus]).collect(),
            sockets: sockets.filter(|socket| socket.intersects(cpus)).collect(),
        }
    }

    pub fn locate(&self, gpu: &GpuRef) -> Option<&Attachment> {
        self.gpus.iter().map(|known| &known.at).find(|at| Some(at.pci) == gpu.pci)
    }

    pub fn nic(&self, name: &str) -> Option<&Nic> {
        self.nics.iter().find(|nic| nic.name == name)
    }
}
