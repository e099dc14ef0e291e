//! Rules for ranks and threads that compete for cores.

use itertools::Itertools;
use rankwise_model::counted;
use rankwise_model::finding::{Code, Finding, Severity};
use rankwise_model::hardware::CpuSet;

use super::node::{Node, Rank};
use crate::warning;

pub(super) fn unbound(node: &Node) -> Option<Finding> {
    let unbound = node.ranks.iter().filter(|rank| node.is_unbound(rank));
    let ranks = unbound.map(|rank| rank.number).collect_vec();
    if ranks.is_empty() {
        return None;
    }
    let cpus = &node.allocation.cpus;
    let message = format!("no CPU affinity is set, so threads can move over all of CPUs {cpus}");
    Some(warning::about_ranks(Code::Unbound, ranks, message, node.advice("")))
}

pub(super) fn shared_core(node: &Node) -> Option<Finding> {
    let all: CpuSet =
        node.ranks.iter().map(|rank| &rank.binding.cpus).chain([&node.allocation.cpus]).collect();
    let cores = node.topology.cores_in(&all);
    let too_few = cores.len() < node.ranks.len();
    // While there are enough cores, the kernel keeps unbound ranks apart.
    let bound = node.ranks.iter().filter(|rank| too_few || !node.is_unbound(rank)).collect_vec();
    let ranks_on =
        |core: &CpuSet| bound.iter().filter(|rank| rank.binding.cpus.intersects(core)).count();
    let shared: CpuSet = cores.iter().filter(|core| ranks_on(core) > 1).collect();
    if shared.is_empty() {
        return None;
    }
    let get_more_cores = format!(
        "The node's {} ranks have {} between them. Start fewer ranks, or ask for more CPUs.",
        node.ranks.len(),
        counted(cores.len(), "core")
    );
    let advice = if too_few { &get_more_cores } else { node.advice(&get_more_cores) };
    let message = format!("these ranks share physical cores (CPUs {shared})");
    let ranks = bound.iter().filter(|rank| rank.binding.cpus.intersects(&shared));
    Some(warning::about_ranks(Code::SharedCore, ranks.map(|rank| rank.number), message, advice))
}

pub(super) fn threads_exceed_cores(node: &Node) -> Option<Finding> {
    let cores = |rank: &Rank| node.topology.core_count(&rank.thread_cpus).max(1);
    let first = node.ranks.iter().find(|rank| rank.threads() > cores(rank))?;
    let advice = advice_on_threads(node, first);
    let mut finding = node.check_each_rank(Code::ThreadsExceedCores, advice, |rank| {
        (rank.threads() > cores(rank)).then(|| {
            let cores = counted(cores(rank), "core");
            format!("{} threads run on {cores} (CPUs {})", rank.threads(), rank.thread_cpus)
        })
    })?;
    // One thread on each hardware thread suits some programs.
    if node.ranks.iter().all(|rank| rank.threads() <= rank.thread_cpus.len()) {
        finding.severity = Severity::Info;
    }
    Some(finding)
}

/// The fix depends on what has decided the number of threads and their affinity.
fn advice_on_threads(node: &Node, rank: &Rank) -> &'static str {
    if rank.threads() <= node.topology.core_count(&rank.binding.cpus) {
        return "The rank has enough cores, but its threads are bound to only some of them. \
                Check OMP_PROC_BIND and OMP_PLACES.";
    }
    match rank.omp_num_threads {
        Some(requested) if rank.threads() > requested as usize => {
            "The program runs more threads than OMP_NUM_THREADS asks for. Lower its own thread \
             count (such as torch.set_num_threads or OPENBLAS_NUM_THREADS), or give each rank more cores."
        }
        Some(_) => {
            "Lower OMP_NUM_THREADS to the rank's number of cores, or give each rank more cores. If \
             a parent process has narrowed the affinity, unset OMP_PROC_BIND and OMP_PLACES for it."
        }
        None => {
            "Set OMP_NUM_THREADS or the program's own thread count to the rank's number of cores, \
             or give each rank more cores."
        }
    }
}
