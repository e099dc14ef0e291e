//! Assigns cores to ranks that have GPUs, in three steps:
//!
//! 1. The node is cut into *domains*: sockets, or NUMA nodes for `--cores near`. For each of its
//!    GPUs, a rank has a *claim* on cores in that GPU's domain. Claims leave a domain that is full.
//! 2. Each claim gets a *quota*: a domain's cores are divided evenly among its GPUs, and a GPU's
//!    among its claims.
//! 3. Each claim takes its quota of cores. All claims take their GPU's local cores before any claim
//!    takes cores that are further away.

use std::cmp::Reverse;

use itertools::{Itertools, iproduct};
use rankwise_model::hardware::{CpuSet, Locality, Topology};

use super::split::{ratio, slots};
use crate::request::CoreScope;

struct Claim {
    rank: usize,
    gpu: usize,
    /// Whether this is the claim for the rank's first GPU, which must get at least one core.
    is_primary: bool,
    domain: usize,
    quota: usize,
}

struct Domain {
    cpus: CpuSet,
    /// The domain's cores that are in the pool, in topology order.
    cores: Vec<CpuSet>,
}

/// Returns the CPUs of each rank. `local_cpus` has the local CPUs of each GPU, and `gpus` has each
/// rank's indices into it. `per_rank` fixes the number of cores, of which `pool` must have enough.
pub(super) fn assign(
    topology: &Topology,
    pool: &CpuSet,
    local_cpus: &[&CpuSet],
    gpus: &[Vec<usize>],
    scope: CoreScope,
    per_rank: Option<usize>,
) -> Vec<CpuSet> {
    let localities = local_cpus.iter().map(|cpus| topology.locality(cpus)).collect_vec();
    let boundaries = match scope {
        // A fixed number of cores matters more than their location, so the node is one domain.
        _ if per_rank.is_some() => Vec::new(),
        CoreScope::Near => topology.numa_nodes.iter().map(|node| node.cpus.clone()).collect(),
        _ => topology.sockets.iter().map(|socket| socket.cpus.clone()).collect(),
    };
    let used_gpus = gpus.iter().flatten().map(|&gpu| local_cpus[gpu]);
    let domains = domains(topology, pool, boundaries, used_gpus);
    let mut claims = claims(&domains, local_cpus, gpus, per_rank);
    if per_rank.is_none() {
        relieve_full_domains(&mut claims, &domains, &localities, gpus);
    }

    let ranks = gpus.len();
    let mut shares = vec![CpuSet::default(); ranks];
    let mut unused = Vec::new();
    // Each rank starts with the one core of its primary claim.
    let mut rank_totals = vec![1; ranks];
    for (index, domain) in domains.iter().enumerate() {
        let mut here = claims.iter_mut().filter(|claim| claim.domain == index).collect_vec();
        let cores = slots(&domain.cores, here.iter().filter(|claim| claim.is_primary).count());
        if here.is_empty() {
            unused.extend(cores);
            continue;
        }
        if per_rank.is_none() {
            raise_quotas(&mut here, &cores, local_cpus, &mut rank_totals);
        }
        take_cores(&here, &cores, &localities, &mut shares);
    }
    if scope == CoreScope::All {
        // The later blocks are the larger ones, so the ranks with the fewest CPUs come last.
        let order = (0..ranks).sorted_by_key(|&rank| Reverse(shares[rank].len()));
        for (position, rank) in order.enumerate() {
            let extra = position * unused.len() / ranks..(position + 1) * unused.len() / ranks;
            shares[rank] |= &unused[extra].iter().collect();
        }
    }
    shares
}

/// Makes a domain of each of `parts`, and one of all other CPUs. Parts are joined if one GPU is local
/// to several.
fn domains<'a>(
    topology: &Topology,
    pool: &CpuSet,
    mut parts: Vec<CpuSet>,
    local_cpus: impl Iterator<Item = &'a CpuSet>,
) -> Vec<Domain> {
    parts.push(&topology.cpus() - &parts.iter().collect());
    for local in local_cpus.unique() {
        let joined = parts.extract_if(.., |part| part.intersects(local)).collect_vec();
        parts.push(joined.iter().collect());
    }
    parts.sort_by_key(CpuSet::first);
    // A whole core goes to one domain, even if the firmware puts its hardware threads into two.
    let mut remaining = topology.cores_in(pool);
    let mut domains = Vec::new();
    for cpus in parts {
        let cores = remaining.extract_if(.., |core| core.intersects(&cpus)).collect();
        domains.push(Domain { cpus, cores });
    }
    domains
}

fn claims(
    domains: &[Domain],
    local_cpus: &[&CpuSet],
    gpus: &[Vec<usize>],
    per_rank: Option<usize>,
) -> Vec<Claim> {
    let mut claims = Vec::new();
    for (rank, own) in gpus.iter().enumerate() {
        for (position, &gpu) in own.iter().enumerate() {
            let is_primary = position == 0;
            let quota = match per_rank {
                Some(cores) => cores / own.len() + usize::from(position < cores % own.len()),
                None => usize::from(is_primary),
            };
            let domain = domains.iter().position(|domain| domain.cpus.intersects(local_cpus[gpu]));
            claims.push(Claim { rank, gpu, is_primary, domain: domain.unwrap_or(0), quota });
        }
    }
    claims
}

/// Moves claims so that no core has more ranks than it must, even if some end up far from their GPUs.
fn relieve_full_domains(
    claims: &mut [Claim],
    domains: &[Domain],
    localities: &[Locality],
    gpus: &[Vec<usize>],
) {
    let ranks_per_core = gpus.len().div_ceil(domains.iter().map(|domain| domain.cores.len()).sum());
    let capacity = |domain: usize| ranks_per_core * domains[domain].cores.len();
    let mut ranks_in = vec![0; domains.len()];
    let mut overflow = Vec::new();
    for claim in claims.iter_mut().filter(|claim| claim.is_primary) {
        if ranks_in[claim.domain] < capacity(claim.domain) {
            ranks_in[claim.domain] += 1;
        } else {
            overflow.push(claim);
        }
    }
    for claim in overflow {
        let nearest_then_roomiest = |&index: &usize| {
            let Domain { cpus, cores } = &domains[index];
            let distance = gpus[claim.rank].iter().map(|&gpu| localities[gpu].distance_to(cpus));
            (distance.min(), Reverse(ratio(cores.len(), ranks_in[index] + 1)))
        };
        let open = (0..domains.len()).filter(|&domain| ranks_in[domain] < capacity(domain));
        claim.domain = open.min_by_key(nearest_then_roomiest).expect("all ranks fit somewhere");
        ranks_in[claim.domain] += 1;
    }
    // A GPU whose domain has no core in the pool still earns cores, in the domain of its rank.
    for of_rank in claims.chunk_by_mut(|a, b| a.rank == b.rank) {
        let primary_domain = of_rank[0].domain;
        for claim in of_rank.iter_mut().filter(|claim| domains[claim.domain].cores.is_empty()) {
            claim.domain = primary_domain;
        }
    }
}

/// Raises the quotas until no core is left over. Each core goes to the GPU that has the fewest, then
/// to the rank that has the fewest, and then to the GPU with the most local cores.
fn raise_quotas(
    claims: &mut [&mut Claim],
    cores: &[CpuSet],
    local_cpus: &[&CpuSet],
    rank_totals: &mut [usize],
) {
    let mut gpu_totals = vec![0; local_cpus.len()];
    for claim in claims.iter() {
        gpu_totals[claim.gpu] += claim.quota;
    }
    let local_cores = |local: &&CpuSet| {
        let gpus = local_cpus.iter().filter(|other| *other == local).count();
        ratio(cores.iter().filter(|core| core.intersects(local)).count(), gpus)
    };
    let local_cores = local_cpus.iter().map(local_cores).collect_vec();
    for _ in gpu_totals.iter().sum()..cores.len() {
        let next = claims.iter_mut().min_by_key(|claim| {
            let Claim { rank, gpu, quota, .. } = ***claim;
            (gpu_totals[gpu], rank_totals[rank], Reverse(local_cores[gpu]), quota)
        });
        if let Some(claim) = next {
            claim.quota += 1;
            gpu_totals[claim.gpu] += 1;
            rank_totals[claim.rank] += 1;
        }
    }
}

/// Adds each claim's cores to its rank's share. Claims whose GPUs have the same local CPUs form a
/// group, which takes cores together and then splits them, so that each rank's cores are adjacent.
/// On a DGX A100, one rank of a pair gets the GPUs' NUMA node, and the other gets the next one.
fn take_cores(
    claims: &[&mut Claim],
    cores: &[CpuSet],
    localities: &[Locality],
    shares: &mut [CpuSet],
) {
    // The groups are in the order of the cores, so that each borrows from its own side.
    let groups = claims
        .iter()
        .map(|claim| &localities[claim.gpu])
        .unique_by(|group| &group.cpus)
        .sorted_by_cached_key(|group| cores.iter().position(|core| core.intersects(&group.cpus)))
        .collect_vec();
    let claims_of = |group: usize| {
        let local = &groups[group].cpus;
        claims.iter().filter(move |claim| localities[claim.gpu].cpus == *local)
    };
    let quota = |group| claims_of(group).map(|claim| claim.quota).sum::<usize>();
    let mut missing = (0..groups.len()).map(quota).collect_vec();

    // A group searches its local CPUs, its NUMA nodes, its sockets, and then the whole domain
    // (`None`). Small areas go first, because they offer the least choice.
    let searches = iproduct!(0..4, 0..groups.len()).map(|(step, group)| {
        let Locality { cpus, numa_nodes, sockets } = groups[group];
        (group, [Some(cpus), Some(numa_nodes), Some(sockets), None][step])
    });
    let mut owners = vec![None; cores.len()];
    for (group, area) in searches.sorted_by_key(|(_, area)| area.map_or(usize::MAX, CpuSet::len)) {
        for (core, owner) in cores.iter().zip(&mut owners) {
            if missing[group] > 0 && owner.is_none() && area.is_none_or(|it| it.intersects(core)) {
                *owner = Some(group);
                missing[group] -= 1;
            }
        }
    }
    for group in 0..groups.len() {
        let mut taken = owners.iter().positions(|&owner| owner == Some(group));
        for claim in claims_of(group) {
            shares[claim.rank] |= &taken.by_ref().take(claim.quota).map(|i| &cores[i]).collect();
        }
    }
}
