//! Ranks and threads that compete for cores.

use itertools::Itertools;
use rankwise_model::finding::{Code, Finding, Severity};
use rankwise_model::hardware::CpuSet;

use super::{Case, PlacedBy, Rank, warning};

impl Case<'_> {
    /// Whether it can run anywhere in the job. One rank alone may, if its GPUs are everywhere too.
    pub(super) fn is_unbound(&self, rank: &Rank) -> bool {
        let (topology, cpus) = (self.topology, &rank.binding.cpus);
        let strays = || {
            let homes: CpuSet = rank
                .binding
                .gpus
                .iter()
                .filter_map(|gpu| Some(&topology.locate(gpu)?.cpus))
                .collect();
            let sockets = topology.locality(&homes).sockets;
            rank.placed_by == PlacedBy::Others
                && cpus.intersects(&sockets)
                && !cpus.is_subset(&sockets)
        };
        matches!(rank.placed_by, PlacedBy::Others | PlacedBy::Launcher)
            && self.job.cpus.is_subset(cpus)
            && topology.core_count(&self.job.cpus) > 1
            && (self.ranks.len() > 1 || strays())
    }
}

pub(super) fn unbound(case: &Case) -> Option<Finding> {
    let unbound = case.ranks.iter().filter(|rank| case.is_unbound(rank)).collect_vec();
    let message = format!("free to move over all of the job's CPUs, {}", case.job.cpus);
    (!unbound.is_empty()).then(|| warning(Code::Unbound, unbound, message, case.advice("")))
}

pub(super) fn shared_core(case: &Case) -> Option<Finding> {
    let all: CpuSet =
        case.ranks.iter().map(|rank| &rank.binding.cpus).chain([&case.job.cpus]).collect();
    let cores = case.topology.core_count(&all);
    let too_few = cores < case.ranks.len();
    let bound = case.ranks.iter().filter(|rank| too_few || !case.is_unbound(rank)).collect_vec();
    let takers =
        |core: &CpuSet| bound.iter().filter(|rank| rank.binding.cpus.intersects(core)).count();
    let shared: CpuSet =
        case.topology.cores_in(&all).iter().filter(|core| takers(core) > 1).collect();
    let for_too_few = format!(
        "There are {cores} cores for {} ranks: start fewer, or ask for more CPUs.",
        case.ranks.len()
    );
    let advice = if too_few { &for_too_few } else { case.advice(&for_too_few) };
    let sharers = bound.into_iter().filter(|rank| rank.binding.cpus.intersects(&shared));
    (!shared.is_empty()).then(|| {
        warning(Code::SharedCore, sharers, format!("they share the cores of CPUs {shared}"), advice)
    })
}

pub(super) fn threads_exceed_cores(case: &Case) -> Option<Finding> {
    let cores = |rank: &Rank| case.topology.core_count(&rank.team_cpus).max(1);
    let first = case.ranks.iter().find(|rank| rank.threads() > cores(rank))?;
    let advice = advice_on_threads(case, first);
    let finding = case.each_rank(Code::ThreadsExceedCores, advice, |rank| {
        let (threads, cores) = (rank.threads(), cores(rank));
        let noun = if cores == 1 { "core" } else { "cores" };
        (threads > cores)
            .then(|| format!("{threads} threads run on {cores} {noun} (CPUs {})", rank.team_cpus))
    })?;
    // One thread on each hardware thread suits some programs.
    let fits = case.ranks.iter().all(|rank| rank.threads() <= rank.team_cpus.len());
    Some(Finding { severity: if fits { Severity::Info } else { Severity::Warning }, ..finding })
}

/// The fix depends on what has decided the number of threads and their places.
fn advice_on_threads(case: &Case, rank: &Rank) -> &'static str {
    if rank.threads() <= case.topology.core_count(&rank.binding.cpus) {
        return "The rank has enough cores, but its threads are bound to only some of them. \
                Check OMP_PROC_BIND and OMP_PLACES.";
    }
    match rank.omp_num_threads {
        Some(requested) if rank.threads() > requested as usize => {
            "The program runs more threads than OMP_NUM_THREADS asks for. Lower its own thread \
             count (such as torch.set_num_threads or OPENBLAS_NUM_THREADS), or give each rank more cores."
        }
        Some(_) => {
            "Lower OMP_NUM_THREADS to the rank's number of cores, or give each rank more cores. \
             If a parent process narrowed the mask, unset OMP_PROC_BIND and OMP_PLACES for it."
        }
        None => {
            "Set OMP_NUM_THREADS or the program's own thread count to the rank's number of cores, \
             or give each rank more cores."
        }
    }
}
