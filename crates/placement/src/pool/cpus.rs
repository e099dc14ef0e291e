//! The CPUs of a pool.

use rankwise_model::env::Env;
use rankwise_model::finding::Code;
use rankwise_model::hardware::{CpuSet, Topology};

use super::{CpuShare, GpuShare, Pool, node_variables, srun, warning};
use crate::{DetectedLauncher, LaunchContext, RankIdentity};

/// Set inside a scheduler's job, where other CPUs of the node may be other jobs'.
const JOB_IDS: [&str; 4] = ["SLURM_JOB_ID", "PBS_JOBID", "LSB_JOBID", "FLUX_JOB_ID"];

pub(super) fn find(
    pool: &mut Pool,
    topology: &Topology,
    context: &LaunchContext,
    launch: &RankIdentity,
) {
    let env = node_variables(context, launch);
    let allocated: Option<usize> = env.parse("SLURM_CPUS_ON_NODE");
    let allowed = &topology.allowed.cpus;
    let own = pool.cpus.clone();
    let starters_mask = launch.starter.as_ref().and_then(|starter| starter.affinity.as_ref());

    if let Some(affinity) = starters_mask.filter(|_| launch.daemon().is_some()) {
        // The daemon's, because Open MPI binds ranks even to other jobs' cores.
        pool.cpus = affinity & allowed;
    } else if !launch.is_alone() {
        match launch.launcher {
            DetectedLauncher::Slurm => under_srun(pool, topology, env, launch, allocated),
            DetectedLauncher::Rankwise | DetectedLauncher::None => {}
            _ if starters_mask == Some(&context.affinity) || own == *allowed => {}
            _ => pool.cpu_share = CpuShare::Own,
        }
    }

    let in_job = JOB_IDS.iter().any(|name| env.has(name));
    if in_job && srun::has_whole_cpuset(topology, env, &pool.cpus) != Some(true) {
        pool.reach = pool.cpus.clone();
    }
    if let Some(count) = allocated.filter(|&count| topology.core_count(&pool.cpus) > count) {
        let message = format!("the job has {count} CPUs here, but Slurm has not said which");
        unpin(pool, own, message, "Ask for whole nodes (--exclusive).");
    } else if pool.cpus.is_empty() {
        unpin(
            pool,
            context.affinity.clone(),
            "the node's description lacks this process's CPUs".into(),
            "Unset RANKWISE_SYSROOT.",
        );
    } else if launch.local_size.is_none() && pool.cpu_share == CpuShare::Common {
        let message = format!("{} does not say how many ranks this node has", launch.launcher);
        unpin(pool, own, message, "Give the number with --local-size.");
    }
}

fn under_srun(
    pool: &mut Pool,
    topology: &Topology,
    env: &Env,
    launch: &RankIdentity,
    allocated: Option<usize>,
) {
    let ranks = launch.local_size.unwrap_or(0) as usize;
    match srun::task_masks(env, ranks).filter(|masks| !masks.is_empty()) {
        Some(masks) => {
            let union: CpuSet = masks.iter().collect();
            let is_disjoint =
                masks.len() == ranks && masks.iter().map(CpuSet::len).sum::<usize>() == union.len();
            // Cores that came with a GPU may have been chosen for it.
            if is_disjoint && pool.gpu_share != GpuShare::Common {
                pool.cpu_share = CpuShare::Own;
            } else {
                pool.cpus = &union & &topology.allowed.cpus;
            }
        }
        None => {
            let is_whole = pool.cpus == topology.allowed.cpus
                || allocated.is_some_and(|count| pool.cpus.len() >= count)
                    && env.get("SLURM_CPU_BIND_TYPE").is_none_or(|kind| kind == "none");
            if !is_whole {
                pool.findings.extend(srun::poor_cpu_map(env, ranks));
                pool.cpu_share = CpuShare::Own;
            }
        }
    }
}

fn unpin(pool: &mut Pool, affinity: CpuSet, reason: String, advice: &str) {
    (pool.cpus, pool.cpu_share) = (affinity, CpuShare::Unpinned);
    let message = format!("left on the inherited CPUs, since {reason}");
    pool.findings.push(warning(Code::Unbound, message, advice));
}
