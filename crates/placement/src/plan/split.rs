//! Even shares.

use std::ops::Range;

use itertools::Itertools;
use rankwise_model::hardware::{CpuSet, Topology};

/// The items of one of `takers`, such that shares differ by at most one. Where there are more
/// takers than items, neighbours share one.
pub(super) fn share(items: usize, takers: usize, taker: usize) -> Range<usize> {
    let start = taker * items / takers;
    start..((taker + 1) * items / takers).max(start + 1).min(items)
}

/// At least `count` pieces: the cores themselves, or just enough of them cut into their hardware
/// threads, or else repeated.
pub(super) fn pieces(cores: &[CpuSet], count: usize) -> Vec<CpuSet> {
    let count = count.max(cores.len());
    let cut = |(position, core): (usize, &CpuSet)| {
        let (threads, parts) =
            (core.iter().collect_vec(), share(count, cores.len(), position).len());
        (0..parts)
            .map(move |part| threads[share(threads.len(), parts, part)].iter().copied().collect())
    };
    cores.iter().enumerate().flat_map(cut).collect()
}

/// The CPUs of ranks that have no GPU to be near. With `each`, only that many cores of each share.
pub(super) fn evenly(
    topology: &Topology,
    cpus: &CpuSet,
    ranks: usize,
    each: Option<usize>,
) -> Vec<CpuSet> {
    let cores = pieces(&topology.cores_in(cpus), ranks);
    let levels = [
        topology.sockets.iter().map(|socket| &socket.cpus).collect_vec(),
        topology.numa_nodes.iter().map(|node| &node.cpus).collect(),
        topology.l3_groups.iter().map(|group| &group.cpus).collect(),
    ];
    let most = each.unwrap_or(usize::MAX);
    let shares = along(&levels, &cores, ranks, each.unwrap_or(1));
    shares.into_iter().map(|cores| cores.iter().take(most).collect()).collect()
}

/// Cuts at the outermost level's boundaries if the shares then stay within an eighth of even.
fn along<'a>(
    levels: &[Vec<&CpuSet>],
    cores: &'a [CpuSet],
    ranks: usize,
    least: usize,
) -> Vec<&'a [CpuSet]> {
    if let [level, inner @ ..] = levels {
        let domain = |core: &CpuSet| level.iter().position(|domain| domain.intersects(core));
        let domains = cores.chunk_by(|a, b| domain(a) == domain(b)).collect_vec();
        let mut seats = vec![1; domains.len()];
        for _ in domains.len()..ranks {
            let room = |&domain: &usize| (domains[domain].len() << 16) / (seats[domain] + 1);
            let roomiest = (0..domains.len()).rev().max_by_key(room).unwrap_or(0);
            seats[roomiest] += 1;
        }
        let smallest = domains.iter().zip(&seats).map(|(cores, seats)| cores.len() / seats).min();
        if domains.len() <= ranks && smallest >= Some(least) {
            let inside = domains
                .iter()
                .zip(seats)
                .flat_map(|(cores, seats)| along(inner, cores, seats, least));
            let shares = inside.collect_vec();
            let (smallest, largest) =
                shares.iter().map(|s| s.len()).minmax().into_option().unwrap_or_default();
            if largest - smallest <= (cores.len() / ranks / 8).max(1) {
                return shares;
            }
        }
    }
    (0..ranks).map(|rank| &cores[share(cores.len(), ranks, rank)]).collect()
}
