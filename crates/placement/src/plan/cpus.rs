//! Assigns CPUs to ranks, by the method that fits the pool and the request.

use itertools::Itertools;
use rankwise_model::binding::Binding;
use rankwise_model::counted;
use rankwise_model::finding::{Code, Finding};
use rankwise_model::hardware::CpuSet;

use super::planner::{NodeGpus, Planner};
use super::{lists, near_gpus, split};
use crate::pool::{CpuShare, GpuShare};
use crate::request::CoreScope;
use crate::{locality, warning};

/// Returns the CPUs of each rank. `gpus` has the indices of each rank's GPUs in the pool.
pub(super) fn assign(planner: &Planner, gpus: &[Vec<usize>]) -> Vec<CpuSet> {
    let Planner { topology, pool, request, .. } = planner;
    let ranks = gpus.len();
    if let Some(listed) = lists::cpus(planner, ranks) {
        return listed;
    }
    let per_rank = cores_per_rank(planner).filter(|&cores| fits(planner, ranks, cores));
    let near_gpus = |local_cpus: &[&CpuSet], gpus: &[Vec<usize>]| {
        near_gpus::assign(topology, &pool.cpus, local_cpus, gpus, request.core_scope, per_rank)
    };
    match (pool.cpu_share, pool.gpu_share) {
        (CpuShare::Unbound, _) => vec![pool.cpus.clone(); ranks],
        (CpuShare::PerRank, _) => {
            vec![split::evenly(topology, &pool.cpus, 1, per_rank).remove(0); ranks]
        }
        (_, GpuShare::Common) if !gpus[0].is_empty() => {
            let local_cpus = |gpu| topology.locate(gpu).map_or(&pool.cpus, |at| &at.cpus);
            near_gpus(&pool.gpus.iter().map(local_cpus).collect_vec(), gpus)
        }
        // If the ranks together have all of the node's GPUs, each can take the cores of its own.
        (_, GpuShare::Exclusive)
            if let Some(NodeGpus { all, own }) = planner.node_gpus()
                && all.len() == own.len() * ranks
                && (per_rank.is_none() || own.len() == 1) =>
        {
            let one_each = (0..all.len()).map(|gpu| vec![gpu]).collect_vec();
            let of_gpu = near_gpus(&all.iter().map(|at| &at.cpus).collect_vec(), &one_each);
            vec![own.iter().map(|&gpu| &of_gpu[gpu]).collect(); ranks]
        }
        _ => split::evenly(topology, &pool.cpus, ranks, per_rank),
    }
}

/// Returns `--cores-per-rank`, unless a CPU list has turned it into a thread count.
fn cores_per_rank(planner: &Planner) -> Option<usize> {
    match planner.request.cpus {
        Some(_) => None,
        None => planner.request.cores_per_rank.map(|cores| cores as usize),
    }
}

fn ranks_in_pool(planner: &Planner, ranks: usize) -> usize {
    if planner.pool.cpu_share == CpuShare::Common { ranks } else { 1 }
}

fn fits(planner: &Planner, ranks: usize, per_rank: usize) -> bool {
    per_rank * ranks_in_pool(planner, ranks) <= planner.topology.core_count(&planner.pool.cpus)
}

/// Warns if the ranks got fewer cores than `--cores-per-rank`, or cores beyond `--cores`.
pub(super) fn check_cores_per_rank(planner: &Planner, ranks: &[Binding]) -> Option<Finding> {
    let Planner { topology, pool, request, .. } = planner;
    let per_rank = cores_per_rank(planner)?;
    if !fits(planner, ranks.len(), per_rank) {
        let message = format!(
            "--cores-per-rank {per_rank} needs {} for {}, but the pool has {}, so each rank gets fewer",
            counted(per_rank * ranks_in_pool(planner, ranks.len()), "core"),
            counted(ranks_in_pool(planner, ranks.len()), "rank"),
            topology.core_count(&pool.cpus)
        );
        let advice = "Ask the scheduler for more CPUs, or lower --cores-per-rank.";
        return Some(warning::about_all_ranks(Code::TooFewCores, message, advice));
    }
    if request.core_scope == CoreScope::All || !pool.is_common() {
        return None;
    }
    let is_near = request.core_scope == CoreScope::Near;
    let exceeds_scope = |rank: &Binding| {
        let near = locality::of_gpus(topology, &rank.gpus);
        let scope = if is_near { near.numa_nodes } else { near.sockets };
        !near.cpus.is_empty() && !rank.cpus.is_subset(&scope)
    };
    let beyond = ranks.iter().positions(exceeds_scope).map(|rank| rank as u32).collect_vec();
    if beyond.is_empty() {
        return None;
    }
    let message = format!(
        "--cores-per-rank {per_rank} needs more cores than the GPU's {} has free, so some are \
         further from the GPU",
        if is_near { "NUMA node" } else { "socket" }
    );
    Some(warning::about_ranks(Code::TooFewCores, beyond, message, "Lower --cores-per-rank."))
}
