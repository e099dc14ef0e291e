//! A diagram of each node with its ranks. In a large run, nodes with the same layout share one.

use std::cmp::Reverse;

use indexmap::IndexMap;
use itertools::Itertools;
use rankwise_analysis::{HostData, TaskData};
use rankwise_model::binding::{Binding, ObservedBinding};
use rankwise_model::hardware::{Attachment, CpuSet, GpuRef, NumaNode, Topology, ranges};
use rankwise_model::run::DeviceBinding;
use serde::Serialize;

use crate::figure::colour_class;

/// Up to this many nodes each get their own diagram, even if they have the same layout.
const MAX_UNGROUPED_NODES: usize = 8;
const MAX_DIAGRAMS: usize = 24;

#[derive(PartialEq, Eq, Hash, Serialize)]
pub(super) struct NodeDiagrams {
    pub diagrams: Vec<Diagram>,
    omitted_nodes: usize,
}

#[derive(PartialEq, Eq, Hash, Serialize)]
pub(super) struct Diagram {
    host: String,
    domains: Vec<Domain>,
    /// The other nodes with this layout, each with its ranks.
    same_layout: Vec<String>,
}

/// A NUMA node, and what is attached to it.
#[derive(PartialEq, Eq, Hash, Serialize)]
struct Domain {
    name: String,
    cores: Vec<Resource>,
    devices: Vec<Resource>,
}

/// A core, a GPU or a NIC, with the ranks that may use it.
#[derive(PartialEq, Eq, Hash, Serialize)]
struct Resource {
    name: String,
    tooltip: String,
    ranks: String,
    class: String,
}

pub(super) fn diagrams(data: &TaskData) -> NodeDiagrams {
    let hosts =
        data.hosts.iter().filter(|(_, host)| !host.ranks.is_empty() || !host.workers.is_empty());
    let hosts = hosts.sorted_by_key(|(_, host)| host.ranks.keys().next()).collect_vec();
    let mut groups = IndexMap::<_, Vec<_>>::new();
    for &(name, host) in &hosts {
        let own_group = (hosts.len() <= MAX_UNGROUPED_NODES).then_some(name);
        groups.entry((layout(host), own_group)).or_default().push((name, host));
    }
    groups.sort_by_key(|_, group| Reverse(group.len()));
    NodeDiagrams {
        diagrams: groups.values().take(MAX_DIAGRAMS).map(|group| diagram(group)).collect(),
        omitted_nodes: groups.values().skip(MAX_DIAGRAMS).map(Vec::len).sum(),
    }
}

/// Returns a key that is equal for nodes whose diagrams differ only in the numbers of the ranks.
fn layout(host: &HostData) -> impl Eq + std::hash::Hash {
    let counts = host
        .topology
        .as_ref()
        .map(|node| [node.numa_nodes.len(), node.cores.len(), node.gpus.len(), node.nics.len()]);
    let bindings = host.ranks.values().map(|ObservedBinding { binding, .. }| {
        let gpus = binding.gpus.iter().map(GpuRef::address).collect_vec();
        (binding.cpus.to_string(), gpus, &binding.nics)
    });
    (counts, bindings.collect_vec())
}

/// Draws the first of a group of nodes with the same layout.
fn diagram(group: &[(&String, &HostData)]) -> Diagram {
    let (name, host) = group[0];
    let ranks = if host.ranks.is_empty() {
        host.workers.iter().map(|worker| worker_as_rank(host, worker)).collect_vec()
    } else {
        host.ranks.values().cloned().collect()
    };
    let domains = match &host.topology {
        Some(topology) => numa_domains(topology, &ranks),
        None => vec![domain_without_topology(&ranks)],
    };
    let others = group[1..].iter();
    let others =
        others.map(|(name, host)| format!("{name} ({})", ranges(host.ranks.keys().copied())));
    Diagram { host: name.clone(), domains, same_layout: others.collect() }
}

/// Describes the worker of a `bench` that ran without a launcher as rank 0.
fn worker_as_rank(host: &HostData, worker: &DeviceBinding) -> ObservedBinding {
    let devices = host.devices.iter().filter(|device| device.id == worker.device);
    let gpus = devices.map(|device| GpuRef { pci: device.pci, ..GpuRef::unlocated(device.id) });
    let binding = Binding { cpus: worker.cpus.clone(), gpus: gpus.collect(), ..Binding::default() };
    ObservedBinding { binding, ..ObservedBinding::default() }
}

fn numa_domains(topology: &Topology, ranks: &[ObservedBinding]) -> Vec<Domain> {
    let numa_nodes = topology.numa_nodes.iter().filter(|numa| !numa.cpus.is_empty()).collect_vec();
    let domain = |numa: &&NumaNode| {
        // A device that is local to no NUMA node is drawn in the first.
        let is_here = |at: &Attachment| {
            let local = numa_nodes.iter().find(|numa| numa.cpus.intersects(&at.cpus));
            local.unwrap_or(&numa_nodes[0]).id == numa.id
        };
        let mut devices = Vec::new();
        for (number, gpu) in topology.gpus.iter().enumerate().filter(|(_, gpu)| is_here(&gpu.at)) {
            let tooltip = format!("{} {}", gpu.at.pci, gpu.model.as_deref().unwrap_or_default());
            devices.push(resource(format!("GPU {number}"), tooltip, ranks, |binding| {
                binding.gpus.iter().any(|it| it.pci == Some(gpu.at.pci) && it.part == gpu.part)
            }));
        }
        for nic in topology.nics.iter().filter(|nic| is_here(&nic.at)) {
            let tooltip = format!("{} {}", nic.at.pci, nic.fabric);
            let uses = |binding: &Binding| binding.nics.contains(&nic.name);
            devices.push(resource(nic.name.clone(), tooltip, ranks, uses));
        }
        let cores = topology.cores_in(&numa.cpus).iter().map(|cpus| core(cpus, ranks)).collect();
        Domain { name: format!("NUMA {}", numa.id), cores, devices }
    };
    numa_nodes.iter().map(domain).collect()
}

/// Draws the CPUs and GPUs that the ranks have, which is all that is known of the node.
fn domain_without_topology(ranks: &[ObservedBinding]) -> Domain {
    let cpus: CpuSet = ranks.iter().map(|rank| &rank.binding.cpus).collect();
    let addresses = ranks.iter().flat_map(|rank| &rank.binding.gpus).map(GpuRef::address).unique();
    let gpu = |address: String| {
        let uses = |binding: &Binding| binding.gpus.iter().any(|gpu| gpu.address() == address);
        resource(format!("GPU {address}"), address.clone(), ranks, uses)
    };
    Domain {
        name: format!("CPUs {cpus}"),
        cores: cpus.iter().map(|cpu| core(&[cpu].into_iter().collect(), ranks)).collect(),
        devices: addresses.map(gpu).collect(),
    }
}

fn core(cpus: &CpuSet, ranks: &[ObservedBinding]) -> Resource {
    resource(String::new(), format!("CPU {cpus}"), ranks, |binding| binding.cpus.intersects(cpus))
}

fn resource(
    name: String,
    tooltip: String,
    ranks: &[ObservedBinding],
    uses: impl Fn(&Binding) -> bool,
) -> Resource {
    let users = ranks.iter().enumerate().filter(|(_, rank)| uses(&rank.binding));
    let users = users.unique_by(|(_, rank)| rank.rank).collect_vec();
    let class = match users[..] {
        [] => "free".to_owned(),
        [(position, _)] => colour_class(position),
        _ => "shared".to_owned(),
    };
    Resource { name, tooltip, ranks: ranges(users.iter().map(|(_, rank)| rank.rank)), class }
}
