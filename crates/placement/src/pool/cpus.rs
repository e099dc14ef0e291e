//! Finds the CPUs of a pool.

use rankwise_model::counted;
use rankwise_model::env::Env;
use rankwise_model::finding::{Code, Finding};
use rankwise_model::hardware::{CpuSet, Topology};

use super::share::{CpuShare, GpuShare};
use super::srun;
use crate::launch::{DetectedLauncher, LaunchContext, RankIdentity};
use crate::warning;

/// One of these is set inside a scheduler's job, where other jobs may own the node's other CPUs.
const JOB_ID_VARIABLES: [&str; 4] = ["SLURM_JOB_ID", "PBS_JOBID", "LSB_JOBID", "FLUX_JOB_ID"];

pub(super) struct CpuPool {
    pub cpus: CpuSet,
    pub share: CpuShare,
    pub job_cpus: CpuSet,
}

pub(super) fn of_launch(
    topology: &Topology,
    context: &LaunchContext,
    rank: &RankIdentity,
    gpu_share: GpuShare,
    findings: &mut Vec<Finding>,
) -> CpuPool {
    let env = rank.node_env(context);
    let allowed = &topology.allowed.cpus;
    let inherited = &context.affinity & allowed;
    let mut pool =
        CpuPool { cpus: inherited.clone(), share: CpuShare::Common, job_cpus: allowed.clone() };

    if let Some(affinity) = rank.daemon_affinity() {
        // The rank's own affinity is no guide: Open MPI binds ranks even to other jobs' cores.
        pool.cpus = affinity & allowed;
    } else if !rank.is_alone() {
        let of_launcher = rank.launcher_process.as_ref().and_then(|it| it.affinity.as_ref());
        match rank.launcher {
            DetectedLauncher::Slurm => pool.apply_srun(allowed, env, rank, gpu_share, findings),
            DetectedLauncher::Rankwise | DetectedLauncher::None => {}
            _ if of_launcher == Some(&context.affinity) || inherited == *allowed => {}
            _ => pool.share = CpuShare::PerRank,
        }
    }

    let in_job = JOB_ID_VARIABLES.iter().any(|name| env.has(name));
    if in_job && srun::has_whole_cpuset(topology, env, &pool.cpus) != Some(true) {
        pool.job_cpus = pool.cpus.clone();
    }

    let (cpus, reason, advice) = if let Some(count) = env.parse("SLURM_CPUS_ON_NODE")
        && topology.core_count(&pool.cpus) > count
    {
        let count = counted(count, "CPU");
        let reason = format!("Slurm gave the job {count} on this node but did not say which");
        (inherited, reason, "Ask for whole nodes with --exclusive.")
    } else if pool.cpus.is_empty() {
        let reason = "the node's topology has none of this process's CPUs".to_owned();
        (context.affinity.clone(), reason, "Unset RANKWISE_SYSROOT.")
    } else if rank.local_size.is_none() && pool.share == CpuShare::Common {
        let launcher = rank.launcher;
        let reason = format!("the launcher ({launcher}) does not say how many ranks this node has");
        (inherited, reason, "Give that number with --local-size N.")
    } else {
        return pool;
    };
    let message = format!("the CPU affinity was left unchanged, because {reason}");
    findings.push(warning::about_all_ranks(Code::Unbound, message, advice));
    CpuPool { cpus, share: CpuShare::Unbound, ..pool }
}

impl CpuPool {
    /// Widens the pool to the CPUs of all of the node's tasks if srun lists them. Otherwise, marks it
    /// as this rank's own if srun has bound the rank.
    fn apply_srun(
        &mut self,
        allowed: &CpuSet,
        env: &Env,
        rank: &RankIdentity,
        gpu_share: GpuShare,
        findings: &mut Vec<Finding>,
    ) {
        let ranks = rank.local_size.unwrap_or(0) as usize;
        let masks = srun::task_masks(env, ranks);
        if masks.is_empty() {
            let allocated: Option<usize> = env.parse("SLURM_CPUS_ON_NODE");
            let has_all_cpus = self.cpus == *allowed
                || allocated.is_some_and(|count| self.cpus.len() >= count)
                    && env.get("SLURM_CPU_BIND_TYPE").is_none_or(|kind| kind == "none");
            if !has_all_cpus {
                findings.extend(srun::check_cpu_map(env, ranks));
                self.share = CpuShare::PerRank;
            }
            return;
        }
        let union: CpuSet = masks.iter().collect();
        let is_disjoint =
            masks.len() == ranks && masks.iter().map(CpuSet::len).sum::<usize>() == union.len();
        // If srun has assigned the GPUs too, it may have chosen each task's cores for its GPU.
        if is_disjoint && gpu_share != GpuShare::Common {
            self.share = CpuShare::PerRank;
        } else {
            self.cpus = &union & allowed;
        }
    }
}
