//! A node as a tree: packages, NUMA nodes, and below them the PCI tree's forks.

use bytesize::ByteSize;
use itertools::Itertools;
use rankwise_analysis::format::counted;
use rankwise_model::hardware::{Attachment, CpuSet, Gpu, GpuRef, Nic, NumaNode, Topology, ranges};
use termtree::Tree;

/// `cpus` and `gpus` are the job's. A GPU's number is its position among them.
pub fn node_picture(topology: &Topology, cpus: &CpuSet, gpus: &[GpuRef]) -> String {
    let cards = topology.gpus.chunk_by(|a, b| a.at.pci == b.at.pci);
    let cards = cards.map(|parts| (&parts[0].at, card_label(parts, gpus)));
    let devices = cards.chain(topology.nics.iter().map(|nic| (&nic.at, nic_label(nic))));
    let mut picture = Picture { topology, unplaced: devices.sorted_by_key(|d| d.0.pci).collect() };

    let mut root = Tree::new(summary(topology));
    for package in &topology.sockets {
        let mut tree = Tree::new(format!("package {}", package.id));
        for node in topology.numa_nodes_of(&package.cpus) {
            tree.push(picture.numa_node(node, &(&node.cpus & &package.cpus)));
        }
        let in_nodes = topology.numa_nodes.iter().map(|node| &node.cpus).collect();
        let rest = Some(&package.cpus - &in_nodes).filter(|rest| !rest.is_empty());
        tree.extend(rest.map(|rest| format!("no NUMA node  {}", cores(topology, &rest))));
        tree.extend(picture.devices_in(&package.cpus));
        root.push(tree);
    }
    let only_memory = topology.numa_nodes.iter().filter(|node| node.cpus.is_empty());
    root.extend(only_memory.map(|node| format!("{}, no CPUs", numa_label(node))));
    root.extend(picture.devices_in(&topology.cpus()));

    let gpus = if gpus.is_empty() { "none".to_owned() } else { ranges(0..gpus.len() as u32) };
    let mems = ranges(topology.allowed.mems.clone());
    format!("{root}This job may use: CPUs {cpus}; memory of NUMA {mems}; GPUs {gpus}\n")
}

type Device<'a> = (&'a Attachment, String);

struct Picture<'a> {
    topology: &'a Topology,
    unplaced: Vec<Device<'a>>,
}

impl Picture<'_> {
    /// An L3 group gets a line of its own only where devices hang off it.
    fn numa_node(&mut self, node: &NumaNode, cpus: &CpuSet) -> Tree<String> {
        let topology = self.topology;
        let groups =
            topology.l3_groups.iter().filter(|group| group.cpus.intersects(cpus)).collect_vec();
        let sizes =
            groups.iter().map(|group| group.bytes).dedup_with_count().map(|(count, bytes)| {
                format!(
                    ", {count} L3{}",
                    bytes.map(|b| format!(" of {}", size(b))).unwrap_or_default()
                )
            });
        let mut tree = Tree::new(format!(
            "{}, {}{}",
            numa_label(node),
            cores(topology, cpus),
            sizes.format("")
        ));
        for group in groups.iter().filter(|group| group.cpus.len() < cpus.len()) {
            let devices = self.devices_in(&group.cpus);
            if !devices.is_empty() {
                tree.push(
                    Tree::new(format!("L3  {}", cores(topology, &group.cpus))).with_leaves(devices),
                );
            }
        }
        tree.extend(self.devices_in(cpus));
        tree
    }

    fn devices_in(&mut self, cpus: &CpuSet) -> Vec<Tree<String>> {
        forks(self.unplaced.extract_if(.., |(at, _)| at.cpus.is_subset(cpus)).collect(), 0)
    }
}

/// The devices below `depth` bridges. Only a bridge at which ways part is drawn.
fn forks(devices: Vec<Device>, depth: usize) -> Vec<Tree<String>> {
    let ways = devices.chunk_by(|a, b| a.0.bridges_shared_with(b.0) > depth);
    let branch = |way: &[Device]| {
        let Some(shared) =
            way[1..].iter().map(|device| device.0.bridges_shared_with(way[0].0)).min()
        else {
            return Tree::new(way[0].1.clone());
        };
        let kind = if shared == 1 { "root" } else { "bridge" };
        Tree::new(format!("{kind} {}", way[0].0.bridges[shared - 1]))
            .with_leaves(forks(way.to_vec(), shared))
    };
    ways.map(branch).collect()
}

fn summary(topology: &Topology) -> String {
    let counts = [
        (topology.sockets.len(), "package"),
        (topology.numa_nodes.len(), "NUMA node"),
        (topology.cores.len(), "core"),
        (topology.cpus().len(), "thread"),
        (topology.gpus.len(), "GPU"),
        (topology.nics.len(), "NIC"),
    ];
    counts.iter().map(|&(count, noun)| counted(count, noun)).join(", ")
}

fn numa_label(node: &NumaNode) -> String {
    format!("NUMA {}  {}", node.id, node.memory_bytes.map_or("? GiB".to_owned(), size))
}

fn cores(topology: &Topology, cpus: &CpuSet) -> String {
    format!("{} ({cpus})", counted(topology.core_count(cpus), "core"))
}

fn card_label(parts: &[Gpu], jobs: &[GpuRef]) -> String {
    let card = &parts[0];
    let numbers =
        ranges((0..).zip(jobs).filter(|(_, gpu)| gpu.pci == Some(card.at.pci)).map(|gpu| gpu.0));
    let model = card.model.clone().unwrap_or(card.vendor.to_string());
    let parts =
        card.part.map(|_| format!(", in {}", counted(parts.len(), "part"))).unwrap_or_default();
    match numbers.as_str() {
        "" => format!("GPU -  {}  {model}{parts} (not this job's)", card.at.pci),
        _ => format!("GPU {numbers}  {}  {model}{parts}", card.at.pci),
    }
}

fn nic_label(nic: &Nic) -> String {
    let rate = nic.usable_ports().filter_map(|port| port.gbit_per_s).max();
    let state = rate
        .map_or(if nic.is_down() { " (down or denied)" } else { "" }.to_owned(), |rate| {
            format!(" {rate} Gb/s")
        });
    format!("{}  {}  {}{state}", nic.name, nic.at.pci, nic.fabric)
}

fn size(bytes: u64) -> String {
    ByteSize(bytes).display().iec().to_string().replace(".0 ", " ")
}
