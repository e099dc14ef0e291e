//! Which NICs each rank gets: the nearest by PCI tree, spread evenly among equals.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use itertools::Itertools;
use rankwise_model::hardware::{Attachment, CpuSet, Distance, GpuRef, Nic, Topology};

use super::split::share;

/// Where a rank's messages start.
#[derive(Clone, Copy)]
pub(crate) enum Seat<'a> {
    Gpu(&'a Attachment),
    Cpus(&'a CpuSet),
}

/// A rank's GPUs; its CPUs if it has none whose place is known.
pub(crate) fn seats<'a>(
    topology: &'a Topology,
    gpus: impl Iterator<Item = &'a GpuRef>,
    cpus: &'a CpuSet,
) -> Vec<Seat<'a>> {
    let located = gpus.filter_map(|gpu| topology.locate(gpu)).map(Seat::Gpu).collect_vec();
    if located.is_empty() { vec![Seat::Cpus(cpus)] } else { located }
}

/// How far each NIC is from a seat: by the CPUs, then by the bridges that they share.
pub(crate) fn distances(
    topology: &Topology,
    seat: Seat,
    nics: &[&Nic],
) -> Vec<(Distance, Reverse<usize>)> {
    let locality = topology.locality(match seat {
        Seat::Gpu(at) => &at.cpus,
        Seat::Cpus(cpus) => cpus,
    });
    let distance = |nic: &&Nic| {
        let shared = if let Seat::Gpu(at) = seat { at.bridges_shared_with(&nic.at) } else { 0 };
        (locality.distance_to(&nic.at.cpus).max(Distance::SameNumaNode), Reverse(shared))
    };
    nics.iter().map(distance).collect()
}

/// The NICs that carry the job's messages: those that are up, of the best fabric, and at its full
/// rate. The order of preference among fabrics yields to one that is much faster.
pub(crate) fn candidates(topology: &Topology) -> Vec<&Nic> {
    let up = topology.nics.iter().filter(|nic| !nic.is_down());
    let by_fabric = up.into_group_map_by(|nic| nic.fabric);
    let fabrics = by_fabric.into_values().map(fastest_of_fabric).collect_vec();
    let contenders =
        fabrics.iter().filter(|nics| !fabrics.iter().any(|others| is_much_faster(others, nics)));
    contenders.min_by_key(|nics| nics[0].fabric).cloned().unwrap_or_default()
}

/// Leaves out the NICs with slower ports, and those whose PCIe link has under a third of the best
/// speed. HGX B200 boards manage their NVLink switches through such InfiniBand ports.
fn fastest_of_fabric(mut nics: Vec<&Nic>) -> Vec<&Nic> {
    let best_link = nics.iter().filter_map(|nic| nic.pcie_gbit_per_s).max().unwrap_or(0);
    nics.retain(|nic| nic.pcie_gbit_per_s.is_none_or(|link| link >= best_link.div_ceil(3)));
    nics.into_iter().min_set_by_key(|nic| (nic.ports.is_empty(), Reverse(nic.port_gbit_per_s())))
}

/// Whether `nics` are each at least as fast as `others`, and together three times as fast. A
/// single fast storage card does not displace the fabric, and nor do many slow ones.
fn is_much_faster(nics: &[&Nic], others: &[&Nic]) -> bool {
    let rates = |nics: &[&Nic]| -> Option<Vec<u64>> {
        nics.iter().map(|nic| nic.gbit_per_s().map(u64::from)).collect()
    };
    let (Some(own), Some(theirs)) = (rates(nics), rates(others)) else { return false };
    let total = |rates: &[u64]| rates.iter().sum::<u64>();
    own.iter().min() >= theirs.iter().max() && total(&own) >= (3 * total(&theirs)).max(1)
}

/// The names for each rank. A rank gets NICs on every subnet, or some peers would be out of reach.
pub(super) fn deal(topology: &Topology, seats: &[Vec<Seat>]) -> Vec<Vec<String>> {
    let mut by_subnet: BTreeMap<_, Vec<&Nic>> = BTreeMap::new();
    for nic in candidates(topology) {
        let subnets = nic.usable_ports().map(|port| &port.subnet).sorted().dedup().collect_vec();
        by_subnet.entry(subnets).or_default().push(nic);
    }
    let mut dealt = vec![Vec::new(); seats.len()];
    for nics in by_subnet.values() {
        let mut by_nearest: BTreeMap<Vec<usize>, Vec<usize>> = BTreeMap::new();
        for (rank, seats) in seats.iter().enumerate() {
            for &seat in seats {
                let distances = distances(topology, seat, nics);
                let nearest = (0..nics.len()).min_set_by_key(|&nic| distances[nic]);
                by_nearest.entry(nearest).or_default().push(rank);
            }
        }
        for (nearest, ranks) in &by_nearest {
            for (position, &rank) in ranks.iter().enumerate() {
                let own = &nearest[share(nearest.len(), ranks.len(), position)];
                dealt[rank].extend(own.iter().map(|&nic| nics[nic]));
            }
        }
    }
    let names = |nics: Vec<&Nic>| {
        nics.iter().sorted_by_key(|nic| nic.at.pci).map(|nic| nic.name.clone()).dedup().collect()
    };
    dealt.into_iter().map(names).collect()
}

/// The devices that a value of `UCX_NET_DEVICES` keeps to; none if it is no such list.
pub(crate) fn named_in(devices: &str) -> Vec<String> {
    if devices == "all" || devices.starts_with('^') {
        return Vec::new();
    }
    let names = devices.split(',').filter_map(|device| device.trim().split(':').next());
    names.filter(|name| !name.is_empty()).map(str::to_owned).unique().collect()
}
