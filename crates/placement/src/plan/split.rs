//! Splits things into even shares.

use std::ops::Range;

use itertools::Itertools;
use rankwise_model::hardware::{CpuSet, Topology};

/// Returns block `index` of a block distribution of `items` into `blocks`, whose sizes differ by at
/// most one. If there are more blocks than items, neighbouring blocks get the same item.
pub(super) fn block(items: usize, blocks: usize, index: usize) -> Range<usize> {
    let start = index * items / blocks;
    start..((index + 1) * items / blocks).max(start + 1).min(items)
}

/// Returns at least `count` slots for ranks. A slot is a core. If there are too few, just enough
/// cores are cut into their hardware threads, and if those are too few as well, they are repeated.
pub(super) fn slots(cores: &[CpuSet], count: usize) -> Vec<CpuSet> {
    let count = count.max(cores.len());
    let mut slots = Vec::with_capacity(count);
    for (index, core) in cores.iter().enumerate() {
        let threads = core.iter().collect_vec();
        let parts = block(count, cores.len(), index).len();
        for part in 0..parts {
            slots.push(threads[block(threads.len(), parts, part)].iter().copied().collect());
        }
    }
    slots
}

/// Splits `cpus` among ranks that have no GPU to be near. `per_rank` limits the cores of each.
pub(super) fn evenly(
    topology: &Topology,
    cpus: &CpuSet,
    ranks: usize,
    per_rank: Option<usize>,
) -> Vec<CpuSet> {
    let cores = slots(&topology.cores_in(cpus), ranks);
    let levels = [
        topology.sockets.iter().map(|socket| &socket.cpus).collect_vec(),
        topology.numa_nodes.iter().map(|node| &node.cpus).collect(),
        topology.l3_groups.iter().map(|group| &group.cpus).collect(),
    ];
    let shares = along_boundaries(&levels, &cores, ranks, per_rank.unwrap_or(1));
    shares.iter().map(|cores| cores.iter().take(per_rank.unwrap_or(usize::MAX)).collect()).collect()
}

/// Cuts `cores` at the boundaries of the outermost level, and then of the inner ones, as long as
/// each rank gets `min_cores` and the shares differ by no more than an eighth.
fn along_boundaries<'a>(
    levels: &[Vec<&CpuSet>],
    cores: &'a [CpuSet],
    ranks: usize,
    min_cores: usize,
) -> Vec<&'a [CpuSet]> {
    let blocks = || (0..ranks).map(|rank| &cores[block(cores.len(), ranks, rank)]).collect();
    let [level, inner_levels @ ..] = levels else { return blocks() };
    let domain_of = |core: &CpuSet| level.iter().position(|domain| domain.intersects(core));
    let domains = cores.chunk_by(|a, b| domain_of(a) == domain_of(b)).collect_vec();

    let mut ranks_in = vec![1; domains.len()];
    for _ in domains.len()..ranks {
        let room = |&domain: &usize| ratio(domains[domain].len(), ranks_in[domain] + 1);
        let roomiest = (0..domains.len()).rev().max_by_key(room).unwrap_or(0);
        ranks_in[roomiest] += 1;
    }
    let fewest = domains.iter().zip(&ranks_in).map(|(cores, ranks)| cores.len() / ranks).min();
    if domains.len() > ranks || fewest < Some(min_cores) {
        return blocks();
    }
    let mut shares = Vec::new();
    for (cores, ranks) in domains.into_iter().zip(ranks_in) {
        shares.extend(along_boundaries(inner_levels, cores, ranks, min_cores));
    }
    let sizes = shares.iter().map(|share| share.len());
    let (smallest, largest) = sizes.minmax().into_option().unwrap_or_default();
    if largest - smallest <= (cores.len() / ranks / 8).max(1) { shares } else { blocks() }
}

/// Divides in fixed point, which unlike a float can be a sort key.
pub(super) fn ratio(numerator: usize, denominator: usize) -> usize {
    (numerator << 16) / denominator
}
