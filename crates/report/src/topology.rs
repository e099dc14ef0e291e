//! Draws a node as a tree: sockets, NUMA nodes, and below them the branches of the PCI tree.

use bytesize::ByteSize;
use itertools::Itertools;
use rankwise_model::counted;
use rankwise_model::hardware::{Attachment, CpuSet, Gpu, GpuRef, Nic, NumaNode, Topology, ranges};
use termtree::Tree;

/// Draws the node for a job that may use `job_cpus` and `job_gpus`. A GPU's number is its position
/// in `job_gpus`.
pub fn topology_tree(topology: &Topology, job_cpus: &CpuSet, job_gpus: &[GpuRef]) -> String {
    let cards = topology.gpus.chunk_by(|a, b| a.at.pci == b.at.pci);
    let cards = cards.map(|parts| Device { at: &parts[0].at, label: card_label(parts, job_gpus) });
    let nics = topology.nics.iter().map(|nic| Device { at: &nic.at, label: nic_label(nic) });
    let unplaced = cards.chain(nics).sorted_by_key(|device| device.at.pci).collect();
    let mut builder = TreeBuilder { topology, unplaced };

    let mut root = Tree::new(summary(topology));
    for socket in &topology.sockets {
        root.push(builder.socket(format!("socket {}", socket.id), &socket.cpus));
    }
    let memory_only = topology.numa_nodes.iter().filter(|node| node.cpus.is_empty());
    root.extend(memory_only.map(|node| format!("{}, no CPUs", numa_label(node))));
    root.extend(builder.take_devices(&topology.cpus()));

    let gpus =
        if job_gpus.is_empty() { "none".to_owned() } else { ranges(0..job_gpus.len() as u32) };
    let mems = ranges(topology.allowed.mems.clone());
    format!("{root}This job may use: CPUs {job_cpus}; memory of NUMA {mems}; GPUs {gpus}\n")
}

struct Device<'a> {
    at: &'a Attachment,
    label: String,
}

/// Puts each device below the smallest group of CPUs that has all of its local CPUs.
struct TreeBuilder<'a> {
    topology: &'a Topology,
    unplaced: Vec<Device<'a>>,
}

impl TreeBuilder<'_> {
    fn socket(&mut self, label: String, cpus: &CpuSet) -> Tree<String> {
        let topology = self.topology;
        let mut tree = Tree::new(label);
        for node in topology.numa_nodes_of(cpus) {
            tree.push(self.numa_node(node, &(&node.cpus & cpus)));
        }
        let outside_nodes = cpus - &topology.numa_nodes.iter().map(|node| &node.cpus).collect();
        if !outside_nodes.is_empty() {
            tree.push(format!("no NUMA node  {}", cores(topology, &outside_nodes)));
        }
        tree.extend(self.take_devices(cpus));
        tree
    }

    fn numa_node(&mut self, node: &NumaNode, cpus: &CpuSet) -> Tree<String> {
        let topology = self.topology;
        let groups = || topology.l3_groups.iter().filter(|group| group.cpus.intersects(cpus));
        let mut label = format!("{}, {}", numa_label(node), cores(topology, cpus));
        for (count, bytes) in groups().map(|group| group.bytes).dedup_with_count() {
            label += &format!(", {count} L3");
            label.extend(bytes.map(|bytes| format!(" of {}", size(bytes))));
        }
        let mut tree = Tree::new(label);
        // An L3 group gets a line of its own only if it has devices.
        for group in groups().filter(|group| group.cpus.len() < cpus.len()) {
            let devices = self.take_devices(&group.cpus);
            if !devices.is_empty() {
                let label = format!("L3  {}", cores(topology, &group.cpus));
                tree.push(Tree::new(label).with_leaves(devices));
            }
        }
        tree.extend(self.take_devices(cpus));
        tree
    }

    fn take_devices(&mut self, cpus: &CpuSet) -> Vec<Tree<String>> {
        let local = self.unplaced.extract_if(.., |device| device.at.cpus.is_subset(cpus));
        pci_branches(&local.collect_vec(), 0)
    }
}

/// Draws devices that share `depth` bridges. A bridge is drawn only where the PCI tree branches.
fn pci_branches(devices: &[Device], depth: usize) -> Vec<Tree<String>> {
    let draw = |branch: &[Device]| {
        let first = &branch[0];
        let shared = branch[1..].iter().map(|device| device.at.bridges_shared_with(first.at)).min();
        let Some(shared) = shared else { return Tree::new(first.label.clone()) };
        let kind = if shared == 1 { "root" } else { "bridge" };
        Tree::new(format!("{kind} {}", first.at.bridges[shared - 1]))
            .with_leaves(pci_branches(branch, shared))
    };
    devices.chunk_by(|a, b| a.at.bridges_shared_with(b.at) > depth).map(draw).collect()
}

fn summary(topology: &Topology) -> String {
    let counts = [
        counted(topology.sockets.len(), "socket"),
        counted(topology.numa_nodes.len(), "NUMA node"),
        counted(topology.cores.len(), "core"),
        counted(topology.cpus().len(), "thread"),
        counted(topology.gpus.len(), "GPU"),
        counted(topology.nics.len(), "NIC"),
    ];
    counts.join(", ")
}

fn numa_label(node: &NumaNode) -> String {
    format!("NUMA {}  {}", node.id, node.memory_bytes.map_or("? GiB".to_owned(), size))
}

fn cores(topology: &Topology, cpus: &CpuSet) -> String {
    format!("{} ({cpus})", counted(topology.core_count(cpus), "core"))
}

/// Describes one card, which MIG or tiles may divide into several `parts`.
fn card_label(parts: &[Gpu], job_gpus: &[GpuRef]) -> String {
    let card = &parts[0];
    let mut model = card.model.clone().unwrap_or(card.vendor.to_string());
    if card.part.is_some() {
        model += &format!(", in {}", counted(parts.len(), "part"));
    }
    let positions = job_gpus.iter().positions(|gpu| gpu.pci == Some(card.at.pci));
    match ranges(positions.map(|position| position as u32)).as_str() {
        "" => format!("GPU -  {}  {model} (not this job's)", card.at.pci),
        numbers => format!("GPU {numbers}  {}  {model}", card.at.pci),
    }
}

fn nic_label(nic: &Nic) -> String {
    let label = format!("{}  {}  {}", nic.name, nic.at.pci, nic.fabric);
    match nic.usable_ports().filter_map(|port| port.gbit_per_s).max() {
        Some(rate) => format!("{label} {rate} Gb/s"),
        None if nic.is_down() => format!("{label} (down or denied)"),
        None => label,
    }
}

fn size(bytes: u64) -> String {
    ByteSize(bytes).display().iec().to_string().replace(".0 ", " ")
}
