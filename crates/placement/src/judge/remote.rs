//! Rules for GPUs, memory and NICs that are further from a rank than they need to be.

use itertools::Itertools;
use rankwise_model::binding::MemoryMode;
use rankwise_model::finding::{Code, Finding};
use rankwise_model::hardware::{Distance, GpuRef, Locality, NodeSet, ranges};

use super::node::{Node, Rank};
use crate::locality::memory;
use crate::locality::nics::{self, NicDistance, Sender};

/// How far one rank is from the node's GPUs. GPUs with the same local CPUs form one *group*.
struct GpuDistances<'a> {
    rank: &'a Rank<'a>,
    /// The rank's own GPUs, each with the index of its group.
    gpus: Vec<(&'a GpuRef, usize)>,
    /// The distance from the rank's CPUs to each group.
    to_group: Vec<Distance>,
}

impl<'a> GpuDistances<'a> {
    fn new(node: &Node, rank: &'a Rank, groups: &[Locality]) -> Self {
        let with_group = |gpu| {
            let cpus = &node.topology.locate(gpu)?.cpus;
            Some((gpu, groups.iter().position(|group| group.cpus == *cpus)?))
        };
        Self {
            rank,
            gpus: rank.binding.gpus.iter().filter_map(with_group).collect(),
            to_group: groups.iter().map(|group| group.distance_to(&rank.binding.cpus)).collect(),
        }
    }

    fn groups(&self) -> impl Iterator<Item = usize> {
        self.gpus.iter().map(|&(_, group)| group)
    }

    /// Returns a GPU that comes nearer if the two ranks swap their cores, provided that no GPU of
    /// either rank gets further away.
    fn gain_from_swap(&self, other: &Self) -> Option<&GpuRef> {
        let own = &self.to_group;
        let swapped = &other.to_group;
        if self.groups().any(|group| swapped[group] > own[group])
            || other.groups().any(|group| own[group] > swapped[group])
        {
            return None;
        }
        self.gpus.iter().find(|&&(_, group)| swapped[group] < own[group]).map(|&(gpu, _)| gpu)
    }
}

/// A GPU is remote if it is on another socket, or if a swap of cores would bring it nearer at no
/// cost. So two ranks need not both fit on the NUMA node of a pair of GPUs, as on a DGX A100.
pub(super) fn remote_gpu(node: &Node) -> Option<Finding> {
    let topology = node.topology;
    let local_cpus = topology.gpus.iter().map(|gpu| &gpu.at.cpus).unique();
    let groups = local_cpus.map(|cpus| topology.locality(cpus)).collect_vec();
    let all = node.ranks.iter().map(|rank| GpuDistances::new(node, rank, &groups)).collect_vec();
    // Ranks with equal distances offer the same swap. Without this, the search would be quadratic.
    let swap_partners = all
        .iter()
        .filter(|other| !node.is_unbound(other.rank))
        .unique_by(|other| (other.groups().collect_vec(), &other.to_group))
        .collect_vec();

    let advice = node.advice(
        "Ask Slurm for whole nodes (--exclusive), or for the cores that are local to the GPUs \
         (--gres-flags=enforce-binding).",
    );
    node.check_each_rank(Code::RemoteGpu, advice, |rank| {
        let own = all.iter().find(|own| own.rank.number == rank.number)?;
        let cpus = &rank.binding.cpus;
        for &(gpu, group) in &own.gpus {
            if own.to_group[group] == Distance::Remote {
                return Some(format!(
                    "CPUs {cpus} are on a different socket from GPU {gpu}, whose local CPUs are {}",
                    groups[group].cpus
                ));
            }
        }
        let (first_gpu, _) = own.gpus.first()?;
        let remote = cpus - &own.groups().map(|group| &groups[group].sockets).collect();
        let has_all_cpus = topology.allowed.cpus.is_subset(cpus) || node.is_unbound(rank);
        if !has_all_cpus && 2 * remote.len() > cpus.len() {
            return Some(format!(
                "most of the rank's CPUs ({remote}) are on a different socket from GPU {first_gpu}"
            ));
        }
        swap_partners.iter().find_map(|other| {
            let gpu = own.gain_from_swap(other)?;
            Some(format!(
                "GPU {gpu} is nearer to the CPUs of rank {} ({}) than to the rank's own ({cpus})",
                other.rank.number, other.rank.binding.cpus
            ))
        })
    })
}

pub(super) fn remote_memory(node: &Node) -> Option<Finding> {
    let topology = node.topology;
    let all: NodeSet = topology.numa_nodes.iter().map(|numa| numa.id).collect();
    let has_cpus = |&id: &u32| topology.numa_node(id).is_some_and(|numa| !numa.cpus.is_empty());
    let advice = "Remove --mem-affinity, numactl or srun's --mem-bind, and let rankwise bind set \
                  the memory policy.";
    node.check_each_rank(Code::RemoteMemory, advice, |Rank { binding, .. }| {
        let local = memory::nearest(topology, &binding.cpus, &all);
        let used = match binding.memory.mode {
            MemoryMode::Default | MemoryMode::Unknown => &topology.allowed.mems,
            _ => &binding.memory.nodes,
        };
        // A NUMA node without CPUs is chosen on purpose, for its kind of memory.
        let is_remote = used.is_disjoint(&local) && used.iter().all(has_cpus);
        (is_remote && !local.is_empty() && !used.is_empty()).then(|| {
            format!(
                "memory comes from NUMA node {}, but CPUs {} are nearest to NUMA node {}",
                ranges(used.clone()),
                binding.cpus,
                ranges(local)
            )
        })
    })
}

pub(super) fn remote_nic(node: &Node) -> Option<Finding> {
    let topology = node.topology;
    let candidates = nics::candidates(topology);
    let advice = "Unset UCX_NET_DEVICES and remove --ucx-affinity, so that rankwise bind chooses.";
    node.check_each_rank(Code::RemoteNic, advice, |Rank { binding, .. }| {
        let own = binding.nics.iter().filter_map(|name| topology.nic(name)).collect_vec();
        let nearer_nic = |sender| {
            let costs = |nics| {
                let distances = nics::distances(topology, sender, nics);
                distances.into_iter().map(move |distance| cost(sender, distance))
            };
            let current = costs(&own).min()?;
            let (best, nic) = costs(&candidates).zip(&candidates).min_by_key(|&(cost, _)| cost)?;
            (best < current).then_some(&nic.name)
        };
        let senders = nics::senders(topology, binding.gpus.iter(), &binding.cpus);
        let nearer = senders.into_iter().find_map(nearer_nic)?;
        Some(format!("UCX is restricted to {}, but {nearer} is nearer", binding.nics.join(", ")))
    })
}

/// Keeps only the differences that cost bandwidth: the socket, and for a GPU also the NUMA node and
/// whether its traffic must cross the root complex.
fn cost(sender: Sender, distance: NicDistance) -> (Distance, bool) {
    match sender {
        Sender::Gpu(_) => (distance.by_cpus, distance.shared_bridges.0 < 2),
        Sender::Cpus(_) => (distance.by_cpus.max(Distance::SameSocket), true),
    }
}
