//! Which NICs can carry a job's messages, and how far each is from a rank.

use std::cmp::Reverse;

use itertools::Itertools;
use rankwise_model::hardware::{Attachment, CpuSet, Distance, GpuRef, Nic, Topology};

/// The hardware from which a rank sends its messages.
#[derive(Clone, Copy)]
pub(crate) enum Sender<'a> {
    Gpu(&'a Attachment),
    Cpus(&'a CpuSet),
}

/// How far a NIC is from a sender. Less is nearer.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct NicDistance {
    pub by_cpus: Distance,
    pub shared_bridges: Reverse<usize>,
}

/// Returns a rank's GPUs, or its CPUs if it has no GPU with a known location.
pub(crate) fn senders<'a>(
    topology: &'a Topology,
    gpus: impl Iterator<Item = &'a GpuRef>,
    cpus: &'a CpuSet,
) -> Vec<Sender<'a>> {
    let located = gpus.filter_map(|gpu| topology.locate(gpu)).map(Sender::Gpu).collect_vec();
    if located.is_empty() { vec![Sender::Cpus(cpus)] } else { located }
}

pub(crate) fn distances(topology: &Topology, sender: Sender, nics: &[&Nic]) -> Vec<NicDistance> {
    let locality = topology.locality(match sender {
        Sender::Gpu(gpu) => &gpu.cpus,
        Sender::Cpus(cpus) => cpus,
    });
    let distance = |nic: &&Nic| NicDistance {
        by_cpus: locality.distance_to(&nic.at.cpus).max(Distance::SameNumaNode),
        shared_bridges: Reverse(match sender {
            Sender::Gpu(gpu) => gpu.bridges_shared_with(&nic.at),
            Sender::Cpus(_) => 0,
        }),
    };
    nics.iter().map(distance).collect()
}

/// Returns the NICs that are up, belong to the preferred fabric, and run at its full rate. A fabric
/// that is much faster overrides the order of preference.
pub(crate) fn candidates(topology: &Topology) -> Vec<&Nic> {
    let up = topology.nics.iter().filter(|nic| !nic.is_down());
    let by_fabric = up.into_group_map_by(|nic| nic.fabric);
    let fabrics = by_fabric.into_values().map(fastest_of_fabric).collect_vec();
    let fast_enough =
        fabrics.iter().filter(|nics| !fabrics.iter().any(|others| is_much_faster(others, nics)));
    fast_enough.min_by_key(|nics| nics[0].fabric).cloned().unwrap_or_default()
}

/// Leaves out the NICs with slower ports, and those whose PCIe link has under a third of the best
/// speed. HGX B200 boards manage their NVLink switches through such InfiniBand ports.
fn fastest_of_fabric(mut nics: Vec<&Nic>) -> Vec<&Nic> {
    let best_link = nics.iter().filter_map(|nic| nic.pcie_gbit_per_s).max().unwrap_or(0);
    nics.retain(|nic| nic.pcie_gbit_per_s.is_none_or(|link| link >= best_link.div_ceil(3)));
    nics.into_iter().min_set_by_key(|nic| (nic.ports.is_empty(), Reverse(nic.port_gbit_per_s())))
}

/// Returns whether `nics` are each at least as fast as `others`, and together three times as fast.
/// So neither a single fast storage card nor many slow ones displace the main fabric.
fn is_much_faster(nics: &[&Nic], others: &[&Nic]) -> bool {
    let rates = |nics: &[&Nic]| -> Option<Vec<u64>> {
        nics.iter().map(|nic| nic.gbit_per_s().map(u64::from)).collect()
    };
    let (Some(own), Some(theirs)) = (rates(nics), rates(others)) else { return false };
    let total = |rates: &[u64]| rates.iter().sum::<u64>();
    own.iter().min() >= theirs.iter().max() && total(&own) >= (3 * total(&theirs)).max(1)
}
