//! A picture of each node with its ranks. In a large run, nodes that look alike share one.

use std::cmp::Reverse;

use indexmap::IndexMap;
use itertools::Itertools;
use rankwise_analysis::TaskData;
use rankwise_model::binding::ObservedBinding;
use rankwise_model::hardware::{Attachment, CpuSet, GpuRef, Topology, ranges};
use serde::Serialize;

use super::plot::colour;

const EACH_ALONE: usize = 8;
const MOST_PICTURES: usize = 24;

#[derive(Serialize)]
pub(super) struct Picture {
    host: String,
    domains: Vec<Domain>,
    /// The other nodes that look like it, each with its ranks.
    alike: Vec<String>,
}

/// A NUMA node, and what is attached to it.
#[derive(Serialize)]
struct Domain {
    name: String,
    cores: Vec<Part>,
    devices: Vec<Part>,
}

#[derive(Serialize)]
struct Part {
    name: String,
    /// For whoever points at it.
    details: String,
    ranks: String,
    look: String,
}

/// With how many nodes are left out.
pub(super) fn pictures(data: &TaskData) -> (Vec<Picture>, usize) {
    let hosts =
        data.hosts.iter().filter(|(_, host)| !host.ranks.is_empty() || !host.workers.is_empty());
    let hosts = hosts.sorted_by_key(|(_, host)| host.ranks.keys().next()).collect_vec();
    let mut groups = IndexMap::<_, Vec<_>>::new();
    for &(name, host) in &hosts {
        let seat = |seen: &ObservedBinding| {
            (
                seen.binding.cpus.to_string(),
                seen.binding.gpus.iter().map(GpuRef::address).collect_vec(),
                seen.binding.nics.clone(),
            )
        };
        let size = host.topology.as_ref().map(|node| {
            (node.numa_nodes.len(), node.cores.len(), node.gpus.len(), node.nics.len())
        });
        let layout = (
            size,
            host.ranks.values().map(seat).collect_vec(),
            (hosts.len() <= EACH_ALONE).then_some(name),
        );
        groups.entry(layout).or_default().push((name, host));
    }
    groups.sort_by_key(|_, group| Reverse(group.len()));
    let picture = |group: &Vec<(&String, &rankwise_analysis::HostData)>| {
        let (name, host) = group[0];
        let workers = host.workers.iter().filter(|_| host.ranks.is_empty()).map(|worker| {
            let gpus = host
                .devices
                .iter()
                .filter(|device| device.id == worker.device)
                .map(|device| GpuRef { pci: device.pci, ..GpuRef::unlocated(device.id) });
            let binding = rankwise_model::binding::Binding {
                cpus: worker.cpus.clone(),
                gpus: gpus.collect(),
                ..Default::default()
            };
            ObservedBinding { binding, ..ObservedBinding::default() }
        });
        let ranks = host.ranks.values().cloned().chain(workers).collect_vec();
        Picture {
            host: name.clone(),
            domains: host
                .topology
                .as_ref()
                .map_or_else(|| vec![as_seen(&ranks)], |node| domains(node, &ranks)),
            alike: group[1..]
                .iter()
                .map(|(name, host)| format!("{name} ({})", ranges(host.ranks.keys().copied())))
                .collect(),
        }
    };
    (
        groups.values().take(MOST_PICTURES).map(picture).collect(),
        groups.values().skip(MOST_PICTURES).map(Vec::len).sum(),
    )
}

fn part(
    name: String,
    details: String,
    ranks: &[ObservedBinding],
    uses: impl Fn(&ObservedBinding) -> bool,
) -> Part {
    let users = ranks
        .iter()
        .enumerate()
        .filter(|(_, seen)| uses(seen))
        .unique_by(|(_, seen)| seen.rank)
        .collect_vec();
    let look = match users[..] {
        [] => "free".to_owned(),
        [(place, _)] => colour(place),
        _ => "shared".to_owned(),
    };
    Part { name, details, ranks: ranges(users.iter().map(|(_, seen)| seen.rank)), look }
}

fn core(cpus: &CpuSet, ranks: &[ObservedBinding]) -> Part {
    part(String::new(), format!("CPU {cpus}"), ranks, |seen| seen.binding.cpus.intersects(cpus))
}

fn domains(node: &Topology, ranks: &[ObservedBinding]) -> Vec<Domain> {
    let numa_nodes = node.numa_nodes.iter().filter(|numa| !numa.cpus.is_empty()).collect_vec();
    let home = |at: &Attachment| {
        numa_nodes
            .iter()
            .find(|numa| numa.cpus.intersects(&at.cpus))
            .or(numa_nodes.first())
            .map(|numa| numa.id)
    };
    let domain = |numa: &&rankwise_model::hardware::NumaNode| {
        let gpus =
            node.gpus.iter().enumerate().filter(|(_, gpu)| home(&gpu.at) == Some(numa.id)).map(
                |(number, gpu)| {
                    let details =
                        format!("{} {}", gpu.at.pci, gpu.model.as_deref().unwrap_or_default());
                    part(format!("GPU {number}"), details, ranks, |seen| {
                        seen.binding
                            .gpus
                            .iter()
                            .any(|own| (own.pci, own.part) == (Some(gpu.at.pci), gpu.part))
                    })
                },
            );
        let nics = node.nics.iter().filter(|nic| home(&nic.at) == Some(numa.id));
        let nics = nics.map(|nic| {
            part(nic.name.clone(), format!("{} {}", nic.at.pci, nic.fabric), ranks, |seen| {
                seen.binding.nics.contains(&nic.name)
            })
        });
        let cores = node.cores_in(&numa.cpus).iter().map(|cpus| core(cpus, ranks)).collect();
        Domain { name: format!("NUMA {}", numa.id), cores, devices: gpus.chain(nics).collect() }
    };
    numa_nodes.iter().map(domain).collect()
}

/// Without a topology, only what some rank has is known.
fn as_seen(ranks: &[ObservedBinding]) -> Domain {
    let cpus: CpuSet = ranks.iter().map(|seen| &seen.binding.cpus).collect();
    let gpus = ranks.iter().flat_map(|seen| &seen.binding.gpus).map(GpuRef::address).unique();
    let gpu = |name: String| {
        part(format!("GPU {name}"), name.clone(), ranks, |seen| {
            seen.binding.gpus.iter().any(|own| own.address() == name)
        })
    };
    Domain {
        name: format!("CPUs {cpus}"),
        cores: cpus.iter().map(|cpu| core(&[cpu].into_iter().collect(), ranks)).collect(),
        devices: gpus.map(gpu).collect(),
    }
}
