//! The memory that is nearest to a set of CPUs.

use itertools::Itertools;
use rankwise_model::binding::{MemoryMode, MemoryPolicy};
use rankwise_model::hardware::{CpuSet, NodeSet, NumaNode, Topology};

/// Returns the policy that prefers the allowed memory nearest to `cpus`.
pub(crate) fn preferred(topology: &Topology, cpus: &CpuSet) -> MemoryPolicy {
    let nodes = nearest(topology, cpus, &topology.allowed.mems);
    let mode = if nodes.is_empty() { MemoryMode::Default } else { MemoryMode::Preferred };
    MemoryPolicy { mode, nodes }
}

/// Returns the NUMA nodes of `cpus`. One that has no memory or is not `allowed` is replaced by the
/// nearest usable ones. A NUMA node without CPUs is never chosen: it is GPU memory, HBM or CXL.
pub(crate) fn nearest(topology: &Topology, cpus: &CpuSet, allowed: &NodeSet) -> NodeSet {
    let is_usable = |node: &&NumaNode| {
        allowed.contains(&node.id) && !node.cpus.is_empty() && node.memory_bytes != Some(0)
    };
    let nearest_to = |from: &NumaNode| {
        if is_usable(&from) {
            return vec![from.id];
        }
        let socket = topology.locality(&from.cpus).sockets;
        let distance = |to: &&NumaNode| {
            let entry = from.distances.iter().find(|(node, _)| *node == to.id);
            (entry.map_or(u32::MAX, |&(_, distance)| distance), !socket.intersects(&to.cpus))
        };
        let usable = topology.numa_nodes.iter().filter(is_usable);
        usable.min_set_by_key(distance).iter().map(|node| node.id).collect()
    };
    topology.numa_nodes_of(cpus).flat_map(nearest_to).collect()
}
