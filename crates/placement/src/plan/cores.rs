//! Deals cores to ranks that have GPUs, in three steps:
//!
//! 1. The node is cut into *zones*: packages, or NUMA nodes for `--cores near`. A rank has a
//!    *claim* in the zone of each of its GPUs. If a zone is too small, some move to another.
//! 2. A zone's cores are counted out evenly to its GPUs, and a GPU's to its claims.
//! 3. Claims take that many cores, all of them first beside their GPUs and only then further out.

use std::cmp::Reverse;

use itertools::{Itertools, iproduct};
use rankwise_model::hardware::{CpuSet, Locality, Topology};

use super::split::pieces;
use crate::CoreScope;

struct Claim {
    rank: usize,
    gpu: usize,
    /// Each rank has one claim that must get a core.
    essential: bool,
    zone: usize,
    quota: usize,
}

struct Zone {
    cpus: CpuSet,
    /// Those of the pool, neighbours in turn.
    cores: Vec<CpuSet>,
}

/// `homes` has the CPUs beside each GPU, and `gpus` each rank's positions in it. `each` fixes the
/// number of cores, of which `cpus` must then have enough.
pub(super) fn deal(
    topology: &Topology,
    cpus: &CpuSet,
    homes: &[&CpuSet],
    gpus: &[Vec<usize>],
    reach: CoreScope,
    each: Option<usize>,
) -> Vec<CpuSet> {
    let locality = homes.iter().map(|home| topology.locality(home)).collect_vec();
    let domains = match (each, reach) {
        (Some(_), _) => Vec::new(),
        (None, CoreScope::Near) => {
            topology.numa_nodes.iter().map(|node| node.cpus.clone()).collect()
        }
        (None, _) => topology.sockets.iter().map(|socket| socket.cpus.clone()).collect(),
    };
    let zones = zones(topology, cpus, domains, gpus.iter().flatten().map(|&gpu| homes[gpu]));
    let mut claims = claims(&zones, homes, gpus, each);
    if each.is_none() {
        move_homeless(&mut claims, &zones, &locality, gpus);
    }

    let mut shares = vec![CpuSet::default(); gpus.len()];
    let mut unused = Vec::new();
    // Each rank starts with the one core of its essential claim.
    let mut rank_totals = vec![1; gpus.len()];
    for (number, zone) in zones.iter().enumerate() {
        let mut here = claims.iter_mut().filter(|claim| claim.zone == number).collect_vec();
        let cores = pieces(&zone.cores, here.iter().filter(|claim| claim.essential).count());
        if here.is_empty() {
            unused.extend(cores);
            continue;
        }
        if each.is_none() {
            count_out(&mut here, &cores, homes, &mut rank_totals);
        }
        take(&here, &cores, &locality, &mut shares);
    }
    if reach == CoreScope::All {
        let poorest_last = (0..shares.len()).sorted_by_key(|&rank| Reverse(shares[rank].len()));
        for (position, rank) in poorest_last.enumerate() {
            let extra =
                position * unused.len() / gpus.len()..(position + 1) * unused.len() / gpus.len();
            shares[rank] |= &unused[extra].iter().collect();
        }
    }
    shares
}

/// The domains, joined where one GPU is beside several, and one more for what is in none.
fn zones<'a>(
    topology: &Topology,
    pool: &CpuSet,
    mut domains: Vec<CpuSet>,
    homes: impl Iterator<Item = &'a CpuSet>,
) -> Vec<Zone> {
    domains.push(&topology.cpus() - &domains.iter().collect());
    for home in homes.unique() {
        let joined = domains.extract_if(.., |domain| domain.intersects(home)).collect_vec();
        domains.push(joined.iter().collect());
    }
    domains.sort_by_key(CpuSet::first);
    // A whole core goes to one zone, even where firmware puts its threads into two.
    let mut cores = topology.cores_in(pool);
    let zone = |cpus: CpuSet| Zone {
        cores: cores.extract_if(.., |core| core.intersects(&cpus)).collect(),
        cpus,
    };
    domains.into_iter().map(zone).collect()
}

fn claims(
    zones: &[Zone],
    homes: &[&CpuSet],
    gpus: &[Vec<usize>],
    each: Option<usize>,
) -> Vec<Claim> {
    let zone_of = homes
        .iter()
        .map(|home| zones.iter().position(|zone| zone.cpus.intersects(home)))
        .collect_vec();
    let mut claims = Vec::new();
    for (rank, own) in gpus.iter().enumerate() {
        for (position, &gpu) in own.iter().enumerate() {
            let essential = position == 0;
            let quota =
                each.map_or(essential.into(), |each| (each + own.len() - 1 - position) / own.len());
            claims.push(Claim { rank, gpu, essential, zone: zone_of[gpu].unwrap_or(0), quota });
        }
    }
    claims
}

/// No core gets more ranks than it must, even if some then sit far from their GPUs.
fn move_homeless(claims: &mut [Claim], zones: &[Zone], locality: &[Locality], gpus: &[Vec<usize>]) {
    let ranks_per_core = gpus.len().div_ceil(zones.iter().map(|zone| zone.cores.len()).sum());
    let mut seated = vec![0; zones.len()];
    let has_room =
        |seated: &[usize], zone: usize| seated[zone] < ranks_per_core * zones[zone].cores.len();
    let mut homeless = Vec::new();
    for claim in claims.iter_mut().filter(|claim| claim.essential) {
        if has_room(&seated, claim.zone) {
            seated[claim.zone] += 1;
        } else {
            homeless.push(claim);
        }
    }
    for claim in homeless {
        let appeal = |&zone: &usize| {
            let nearest = gpus[claim.rank]
                .iter()
                .map(|&gpu| locality[gpu].distance_to(&zones[zone].cpus))
                .min();
            (nearest, Reverse((zones[zone].cores.len() << 16) / (seated[zone] + 1)))
        };
        let open = (0..zones.len()).filter(|&zone| has_room(&seated, zone));
        claim.zone = open.min_by_key(appeal).expect("the zones together have room for all");
        seated[claim.zone] += 1;
    }
    // A GPU whose zone has no core at all still counts, where its rank sits.
    for ranks_claims in claims.chunk_by_mut(|a, b| a.rank == b.rank) {
        let seat = ranks_claims[0].zone;
        ranks_claims
            .iter_mut()
            .filter(|claim| zones[claim.zone].cores.is_empty())
            .for_each(|claim| claim.zone = seat);
    }
}

/// Raises the quotas until no core is left over. An odd core goes to the rank that has fewest, and
/// among equals to the GPU that has most cores nearby.
fn count_out(
    claims: &mut [&mut Claim],
    cores: &[CpuSet],
    homes: &[&CpuSet],
    rank_totals: &mut [usize],
) {
    let mut totals = vec![0; homes.len()];
    claims.iter().for_each(|claim| totals[claim.gpu] += claim.quota);
    let nearby = |home: &&CpuSet| {
        let sharers = homes.iter().filter(|other| *other == home).count();
        (cores.iter().filter(|core| core.intersects(home)).count() << 16) / sharers
    };
    let nearby = homes.iter().map(nearby).collect_vec();
    for _ in totals.iter().sum()..cores.len() {
        let need = |claim: &&mut &mut Claim| {
            (totals[claim.gpu], rank_totals[claim.rank], Reverse(nearby[claim.gpu]), claim.quota)
        };
        if let Some(neediest) = claims.iter_mut().min_by_key(need) {
            neediest.quota += 1;
            totals[neediest.gpu] += 1;
            rank_totals[neediest.rank] += 1;
        }
    }
}

/// Claims with the same home take together and then split what they got, so that each rank's cores
/// are neighbours: on a DGX A100, one rank of a pair gets the GPUs' NUMA node and one the next.
fn take(claims: &[&mut Claim], cores: &[CpuSet], locality: &[Locality], shares: &mut [CpuSet]) {
    let homes = claims.iter().map(|claim| &locality[claim.gpu]).unique_by(|home| &home.cpus);
    // In the order of the cores, so that each home borrows from its own side.
    let homes = homes
        .sorted_by_cached_key(|home| cores.iter().position(|core| core.intersects(&home.cpus)))
        .collect_vec();
    let members = |home: usize| {
        claims.iter().filter({
            let beside = &homes[home].cpus;
            move |claim| locality[claim.gpu].cpus == *beside
        })
    };
    let mut lacking =
        (0..homes.len()).map(|home| members(home).map(|c| c.quota).sum::<usize>()).collect_vec();
    let mut owners = vec![None; cores.len()];
    let ring = |(distance, home): (usize, usize)| {
        let Locality { cpus: beside, numa_nodes, sockets } = homes[home];
        [beside, numa_nodes, sockets].get(distance).copied()
    };
    // A narrow ring has the least choice. After the packages comes the whole zone.
    let turns = iproduct!(0..4, 0..homes.len());
    for turn @ (_, home) in turns.sorted_by_key(|&turn| ring(turn).map_or(usize::MAX, CpuSet::len))
    {
        for (core, owner) in cores.iter().zip(&mut owners) {
            if lacking[home] > 0 && owner.is_none() && ring(turn).is_none_or(|r| r.intersects(core))
            {
                *owner = Some(home);
                lacking[home] -= 1;
            }
        }
    }
    for home in 0..homes.len() {
        let mut taken = cores.iter().zip(&owners).filter(|(_, owner)| **owner == Some(home));
        for claim in members(home) {
            shares[claim.rank] |= &taken.by_ref().take(claim.quota).map(|(core, _)| core).collect();
        }
    }
}
