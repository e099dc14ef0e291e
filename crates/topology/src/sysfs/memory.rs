//! NUMA nodes, without those that are a GPU's memory.

use std::path::Path;

use rankwise_linux::{Sysroot, read_cpus, read_text, read_value};
use rankwise_model::hardware::NumaNode;

use super::numbered::numbered;
use super::nvidia;

pub(super) fn numa_nodes(root: &Sysroot) -> Vec<NumaNode> {
    let folder = root.path("/sys/devices/system/node");
    let ids = numbered(&folder, "node");
    let mut nodes: Vec<NumaNode> = Vec::new();
    for &id in &ids {
        let folder = folder.join(format!("node{id}"));
        let cpus = read_cpus(&folder, "cpulist", "cpumap").unwrap_or_default();
        // Some firmware gives every node all CPUs, which carries no information.
        if nodes.iter().any(|earlier| earlier.cpus.intersects(&cpus)) {
            continue;
        }
        let distances = distances(&folder, &ids);
        nodes.push(NumaNode { id, cpus, memory_bytes: memory_bytes(&folder), distances });
    }
    if nodes.iter().any(|node| node.cpus.is_empty()) {
        let on_gpus = nvidia::memory_nodes(root);
        nodes.retain(|node| !node.cpus.is_empty() || !on_gpus.contains(&node.id));
    }
    nodes
}

fn distances(node: &Path, ids: &[u32]) -> Vec<(u32, u32)> {
    if let [only] = ids {
        return vec![(*only, 10)];
    }
    let row: String = read_value(node.join("distance")).unwrap_or_default();
    let row: Vec<u32> = row.split_whitespace().filter_map(|number| number.parse().ok()).collect();
    if row.len() == ids.len() { ids.iter().copied().zip(row).collect() } else { Vec::new() }
}

/// Parses the line `Node 0 MemTotal: 131072 kB`.
fn memory_bytes(node: &Path) -> Option<u64> {
    let text = read_text(node.join("meminfo"))?;
    let kibibytes: u64 = text.split_once("MemTotal:")?.1.split_whitespace().next()?.parse().ok()?;
    kibibytes.checked_mul(1024)
}
