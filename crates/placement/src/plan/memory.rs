//! Which memory is a rank's.

use itertools::Itertools;
use rankwise_model::binding::NodeSet;
use rankwise_model::hardware::{CpuSet, NumaNode, Topology};

/// The NUMA nodes of `cpus`; for one without memory or not `among` these, the nearest that are.
/// A node without CPUs is never chosen: it is a GPU's memory, or a special kind.
pub(crate) fn nearest(topology: &Topology, cpus: &CpuSet, among: &NodeSet) -> NodeSet {
    let is_usable = |node: &&NumaNode| {
        among.contains(&node.id) && !node.cpus.is_empty() && node.memory_bytes != Some(0)
    };
    let nearest_to = |from: &NumaNode| {
        if is_usable(&from) {
            return vec![from.id];
        }
        let socket = topology.locality(&from.cpus).sockets;
        let distance = |to: &&NumaNode| {
            let told = from.distances.iter().find(|(node, _)| *node == to.id);
            (told.map_or(u32::MAX, |told| told.1), !socket.intersects(&to.cpus))
        };
        let usable = topology.numa_nodes.iter().filter(is_usable);
        usable.min_set_by_key(distance).iter().map(|node| node.id).collect()
    };
    topology.numa_nodes_of(cpus).flat_map(nearest_to).collect()
}
