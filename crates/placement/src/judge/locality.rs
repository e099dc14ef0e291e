//! GPUs, memory and NICs that are further from a rank than they need be.

use std::cmp::Reverse;

use itertools::Itertools;
use rankwise_model::binding::{MemoryMode, NodeSet};
use rankwise_model::finding::{Code, Finding};
use rankwise_model::hardware::{CpuSet, Distance, ranges};

use super::{Case, Rank};
use crate::plan::memory;
use crate::plan::nics::{self, Seat};

/// A GPU is remote on another package, or if swapping two ranks' cores would bring it nearer and no
/// other further. So two ranks need not both fit beside a pair of GPUs, as on a DGX A100.
pub(super) fn remote_gpu(case: &Case) -> Option<Finding> {
    let topology = case.topology;
    let homes = topology.gpus.iter().map(|gpu| &gpu.at.cpus).unique().collect_vec();
    let locality = homes.iter().map(|home| topology.locality(home)).collect_vec();
    let places = case.ranks.iter().map(|rank| {
        let home = |gpu| {
            Some((
                gpu,
                homes
                    .iter()
                    .position(|home| Some(*home) == topology.locate(gpu).map(|at| &at.cpus))?,
            ))
        };
        let distance =
            locality.iter().map(|locality| locality.distance_to(&rank.binding.cpus)).collect_vec();
        (rank, rank.binding.gpus.iter().filter_map(home).collect_vec(), distance)
    });
    let places = places.collect_vec();
    let partners = places.iter().filter(|(rank, ..)| !case.is_unbound(rank));
    let partners = partners
        .unique_by(|(_, gpus, distance)| (gpus.iter().map(|gpu| gpu.1).collect_vec(), distance))
        .collect_vec();

    let advice = case.advice(
        "Ask the scheduler for whole nodes, or for the cores beside the GPUs (--gres-flags=enforce-binding).",
    );
    case.each_rank(Code::RemoteGpu, advice, |rank| {
        let (_, gpus, now) = places.iter().find(|place| place.0.number == rank.number)?;
        let cpus = &rank.binding.cpus;
        if let Some((gpu, home)) = gpus.iter().find(|(_, home)| now[*home] == Distance::Remote) {
            return Some(format!(
                "CPUs {cpus} are on another package than GPU {gpu}, which is beside {}",
                homes[*home]
            ));
        }
        let near: CpuSet = gpus.iter().map(|&(_, home)| &locality[home].sockets).collect();
        let (far, is_everywhere) =
            (cpus - &near, topology.allowed.cpus.is_subset(cpus) || case.is_unbound(rank));
        if !gpus.is_empty() && !is_everywhere && 2 * far.len() > cpus.len() {
            return Some(format!(
                "most of its CPUs ({far}) are on another package than GPU {}",
                gpus[0].0
            ));
        }
        partners.iter().find_map(|(other, others_gpus, swapped)| {
            let harms_none = gpus.iter().all(|&(_, home)| swapped[home] <= now[home])
                && others_gpus.iter().all(|&(_, home)| now[home] <= swapped[home]);
            let (gpu, _) =
                gpus.iter().find(|&&(_, home)| harms_none && swapped[home] < now[home])?;
            Some(format!(
                "GPU {gpu} is nearer to rank {}'s CPUs {} than to its own, {cpus}",
                other.number, other.binding.cpus
            ))
        })
    })
}

pub(super) fn remote_memory(case: &Case) -> Option<Finding> {
    let topology = case.topology;
    let all: NodeSet = topology.numa_nodes.iter().map(|node| node.id).collect();
    let advice =
        "Leave the memory policy to rankwise bind, without --mem-affinity, numactl or --mem-bind.";
    case.each_rank(Code::RemoteMemory, advice, |Rank { binding, .. }| {
        let local = memory::nearest(topology, &binding.cpus, &all);
        let nodes = match binding.memory.mode {
            MemoryMode::Default | MemoryMode::Unknown => &topology.allowed.mems,
            _ => &binding.memory.nodes,
        };
        // A node without CPUs is chosen for its kind of memory.
        let is_ordinary =
            |&id: &u32| topology.numa_node(id).is_some_and(|node| !node.cpus.is_empty());
        (!local.is_empty()
            && !nodes.is_empty()
            && nodes.is_disjoint(&local)
            && nodes.iter().all(is_ordinary))
        .then(|| {
            format!(
                "memory comes from NUMA node {}, and CPUs {} are next to {}",
                ranges(nodes.clone()),
                binding.cpus,
                ranges(local)
            )
        })
    })
}

pub(super) fn remote_nic(case: &Case) -> Option<Finding> {
    let (topology, candidates) = (case.topology, nics::candidates(case.topology));
    let advice = "Unset UCX_NET_DEVICES, leave out --ucx-affinity, and let rankwise bind choose.";
    case.each_rank(Code::RemoteNic, advice, |Rank { binding, .. }| {
        let own = binding.nics.iter().filter_map(|name| topology.nic(name)).collect_vec();
        nics::seats(topology, binding.gpus.iter(), &binding.cpus).into_iter().find_map(|seat| {
            // What counts is the package, and for a GPU its NUMA node and a switch in common.
            let coarse = |(distance, Reverse(bridges)): (Distance, _)| match seat {
                Seat::Gpu(_) => (distance, bridges < 2usize),
                Seat::Cpus(_) => (distance.max(Distance::SameSocket), true),
            };
            let now = nics::distances(topology, seat, &own).into_iter().map(coarse).min()?;
            let distances = nics::distances(topology, seat, &candidates).into_iter().map(coarse);
            let (best, nic) = distances.zip(&candidates).min_by_key(|(distance, _)| *distance)?;
            (best < now).then(|| {
                format!("UCX is kept to {}, though {} is nearer", binding.nics.join(", "), nic.name)
            })
        })
    })
}
