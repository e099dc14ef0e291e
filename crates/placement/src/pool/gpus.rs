//! Finds the GPUs of a pool.

use rankwise_model::counted;
use rankwise_model::env::Env;
use rankwise_model::finding::{Code, Finding};
use rankwise_model::hardware::{CpuSet, GpuRef, Topology};

use super::scontrol;
use super::share::GpuShare;
use super::srun::{self, ASK_PER_NODE};
use crate::gpu_view::GpuView;
use crate::launch::{DetectedLauncher, LaunchContext, RankIdentity};
use crate::warning::about_all_ranks;

pub(super) struct GpuPool {
    pub gpus: Vec<GpuRef>,
    pub share: GpuShare,
}

pub(super) fn of_launch(
    topology: &Topology,
    context: &LaunchContext,
    rank: &RankIdentity,
    findings: &mut Vec<Finding>,
) -> GpuPool {
    let node_env = rank.node_env(context);
    let view = GpuView::new(topology, &context.env);
    let affinity = rank.daemon_affinity().unwrap_or(&context.affinity);
    let mut gpus = allocated(topology, node_env, affinity, context.in_job_cgroup, findings);
    let allocated_count = gpus.len();

    // A selection for the ranks, as by `mpirun -x`, is kept if it lies within the allocation.
    let is_copied_from_first_node = rank.launcher == DetectedLauncher::Hydra
        && context.env.get("SLURMD_NODENAME") != node_env.get("SLURMD_NODENAME");
    if !is_copied_from_first_node && let Some(requested) = view.requested() {
        let is_allocated = |gpu: &GpuRef| gpus.iter().any(|own| own.identity() == gpu.identity());
        let is_unrestricted =
            !node_env.has("SLURM_JOB_ID") && GpuView::new(topology, node_env).requested().is_none();
        if is_unrestricted || requested.iter().all(is_allocated) {
            gpus = requested;
        }
    }
    if gpus.is_empty() {
        findings.extend(check_selects_nothing(view));
    }

    let ranks = rank.local_size.unwrap_or(0) as usize;
    let share = match (rank.launcher, srun::gpu_bind(node_env)) {
        _ if rank.is_alone() => GpuShare::Common,
        (DetectedLauncher::Rankwise, _) => GpuShare::Common,
        (DetectedLauncher::Slurm, Some(gpu_bind)) => {
            let in_step = node_env.parse("SLURM_GPUS_ON_NODE").unwrap_or(0);
            findings.extend(srun::check_gpu_bind(gpu_bind, gpus.len(), ranks, in_step));
            if srun::gpus_are_isolated(topology, context, rank) {
                let message = "a device cgroup hides each rank's GPUs from the other ranks, which \
                               breaks CUDA IPC and NCCL's use of NVLink";
                findings.push(about_all_ranks(Code::IsolatedGpus, message, ASK_PER_NODE));
            }
            if gpu_bind.starts_with("per_task") { GpuShare::Exclusive } else { GpuShare::PerRank }
        }
        (DetectedLauncher::Jsrun, _) => GpuShare::PerRank,
        (_, Some(_)) if rank.daemon().is_some() && (1..ranks).contains(&allocated_count) => {
            let message = format!(
                "Slurm gave mpirun's daemon the GPUs of only one task, so {ranks} ranks share {}",
                counted(allocated_count, "GPU")
            );
            findings.push(about_all_ranks(Code::SharedGpu, message, ASK_PER_NODE));
            GpuShare::Common
        }
        _ if gpus.len() != 1 || !was_selected_per_rank(topology, context, rank) => GpuShare::Common,
        (DetectedLauncher::Torchrun, _) => GpuShare::Exclusive,
        _ => GpuShare::PerRank,
    };
    GpuPool { gpus, share }
}

/// Returns whether a wrapper script or torchrun has picked the rank's only GPU out of several. Under
/// mpirun, the user may instead have picked one for all ranks, which is likelier if GPUs are spare.
fn was_selected_per_rank(
    topology: &Topology,
    context: &LaunchContext,
    rank: &RankIdentity,
) -> bool {
    let before = rank.launcher_env().map_or(0, |env| GpuView::new(topology, env).visible().len());
    match rank.launcher {
        DetectedLauncher::Slurm => context.env.parse("SLURM_GPUS_ON_NODE") > Some(1u32),
        DetectedLauncher::Torchrun => before > 1,
        _ => before > 1 && rank.local_size >= Some(before as u32),
    }
}

fn check_selects_nothing(view: GpuView) -> Option<Finding> {
    let name = view.variable();
    let list = view.env.get(name)?;
    let count = view.accessible().len();
    let hides_all_on_purpose = ["", "-1", "NoDevFiles"].contains(&list);
    if count == 0 || hides_all_on_purpose {
        return None;
    }
    let gpus = counted(count, "GPU");
    let message = format!("{name}={list} selects no GPU, although this job can open {gpus}");
    let advice = format!("Unset {name}. Inside a job's cgroup, GPUs are numbered from 0 again.");
    Some(about_all_ranks(Code::NoGpu, message, &advice))
}

/// Returns the GPUs that a process with this environment and this affinity is entitled to.
pub(crate) fn allocated(
    topology: &Topology,
    env: &Env,
    affinity: &CpuSet,
    in_job_cgroup: bool,
    findings: &mut Vec<Finding>,
) -> Vec<GpuRef> {
    let view = GpuView::new(topology, env);
    if let Some(gpus) = view.requested() {
        return gpus;
    }
    let accessible = view.accessible();
    let Some(count) = env.parse::<usize>("SLURM_GPUS_ON_NODE") else {
        // A job that asked for no GPU may use the node's GPUs only if it has the whole node.
        let has_whole_node = srun::has_whole_cpuset(topology, env, affinity)
            .is_none_or(|whole| whole && topology.allowed.cpus == topology.cpus());
        return if has_whole_node { accessible } else { Vec::new() };
    };
    if count == accessible.len() {
        return accessible;
    }
    if topology.gpus.is_empty() && in_job_cgroup {
        return (0..count).map(GpuRef::unlocated).collect();
    }
    // Under --gpu-bind=none, CUDA_VISIBLE_DEVICES does not say which GPUs are the step's.
    let listed = env.get("SLURM_STEP_GPUS").map(str::to_owned);
    let indices = listed.or_else(|| scontrol::gpu_indices(env));
    let gpus = indices.map(|indices| view.resolve(&indices)).unwrap_or_default();
    let advice = "Remove --gpu-bind=none from srun's options.";
    if gpus.is_empty() {
        let message = format!(
            "the job step has {count} of this node's GPUs, but neither Slurm's variables nor \
             scontrol say which"
        );
        findings.push(about_all_ranks(Code::NoGpu, message, advice));
    } else if gpus.len() > count {
        let message = format!(
            "the job step has {count} of the job's {} GPUs, but Slurm does not say which, so it \
             may use those of another step",
            gpus.len()
        );
        findings.push(about_all_ranks(Code::SharedGpu, message, advice));
    }
    gpus
}
