//! The GPUs of a pool.

use rankwise_model::env::Env;
use rankwise_model::finding::{Code, Finding};
use rankwise_model::hardware::{CpuSet, GpuRef, Topology};

use super::srun::{self, ASK_BY_NODE};
use super::{GpuShare, Pool, node_variables, scontrol, warning};
use crate::visible::View;
use crate::{DetectedLauncher, LaunchContext, RankIdentity};

pub(super) fn find(
    pool: &mut Pool,
    topology: &Topology,
    context: &LaunchContext,
    launch: &RankIdentity,
) {
    let (owns, nodes) = (&context.env, node_variables(context, launch));
    let affinity =
        launch.daemon().and_then(|daemon| daemon.affinity.as_ref()).unwrap_or(&context.affinity);
    pool.gpus = under(topology, nodes, affinity, context.in_job_cgroup, &mut pool.findings);
    let on_node = pool.gpus.len();
    // A choice that was made for the ranks, as by `mpirun -x`, holds if it is inside the job.
    let is_first_nodes = launch.launcher == DetectedLauncher::Hydra
        && owns.get("SLURMD_NODENAME") != nodes.get("SLURMD_NODENAME");
    if let Some(own) = View::new(topology, owns).meant().filter(|_| !is_first_nodes) {
        let is_jobs = |gpu: &GpuRef| pool.gpus.iter().any(|job| job.identity() == gpu.identity());
        let is_free_choice =
            !nodes.has("SLURM_JOB_ID") && View::new(topology, nodes).meant().is_none();
        if is_free_choice || own.iter().all(is_jobs) {
            pool.gpus = own;
        }
    }
    pool.findings.extend(names_nothing(View::new(topology, owns)).filter(|_| pool.gpus.is_empty()));

    let ranks = launch.local_size.unwrap_or(0) as usize;
    match (launch.launcher, srun::gpu_binding(nodes)) {
        _ if launch.is_alone() => {}
        (DetectedLauncher::Rankwise, _) => {}
        (DetectedLauncher::Slurm, Some(binding)) => {
            pool.gpu_share = GpuShare::Own { exclusive: binding.starts_with("per_task") };
            let in_step = nodes.parse("SLURM_GPUS_ON_NODE").unwrap_or(0);
            pool.findings.extend(srun::poor_gpu_deal(binding, pool.gpus.len(), ranks, in_step));
            if srun::are_isolated(topology, context, launch) {
                let message = "a device cgroup hides each rank's GPUs from the others, which breaks \
                               CUDA IPC and NCCL's use of NVLink";
                pool.findings.push(warning(Code::IsolatedGpus, message, ASK_BY_NODE));
            }
        }
        (DetectedLauncher::Jsrun, _) => pool.gpu_share = GpuShare::Own { exclusive: false },
        (_, Some(_)) if launch.daemon().is_some() && (1..ranks).contains(&on_node) => {
            let message = format!(
                "Slurm gave mpirun's daemon only one task's GPUs, {on_node} for {ranks} ranks"
            );
            pool.findings.push(warning(Code::SharedGpu, message, ASK_BY_NODE));
        }
        _ if pool.gpus.len() == 1 && was_dealt_on_the_way(topology, context, launch) => {
            pool.gpu_share =
                GpuShare::Own { exclusive: launch.launcher == DetectedLauncher::Torchrun };
        }
        _ => {}
    }
}

/// Whether a rank's one GPU was picked for it, by a wrapper or by torchrun, out of several. Under
/// mpirun it can also be one for all ranks, which is likelier where there are GPUs to spare.
fn was_dealt_on_the_way(
    topology: &Topology,
    context: &LaunchContext,
    launch: &RankIdentity,
) -> bool {
    let starters = launch.starter.as_ref().and_then(|starter| starter.env.as_ref());
    let before = starters.map_or(0, |env| View::new(topology, env).effective().len());
    match launch.launcher {
        DetectedLauncher::Slurm => context.env.parse("SLURM_GPUS_ON_NODE") > Some(1u32),
        DetectedLauncher::Torchrun => before > 1,
        _ => before > 1 && launch.local_size >= Some(before as u32),
    }
}

fn names_nothing(view: View) -> Option<Finding> {
    let (name, count) = (view.variable(), view.accessible().len());
    let list =
        view.env.get(name).filter(|list| count > 0 && !["", "-1", "NoDevFiles"].contains(list))?;
    let message = format!("{name}={list} names none of the {count} GPUs that can be opened here");
    Some(warning(
        Code::NoGpu,
        message,
        "Unset it. In a job's cgroup, GPUs are numbered from 0 again.",
    ))
}

/// The GPUs that a process with these variables and this mask is entitled to.
pub(crate) fn under(
    topology: &Topology,
    env: &Env,
    affinity: &CpuSet,
    in_job_cgroup: bool,
    findings: &mut Vec<Finding>,
) -> Vec<GpuRef> {
    let view = View::new(topology, env);
    if let Some(gpus) = view.meant() {
        return gpus;
    }
    let accessible = view.accessible();
    let Some(count) = env.parse::<usize>("SLURM_GPUS_ON_NODE") else {
        // A job that asked for no GPU has them only where it has the whole node.
        let has_node = srun::has_whole_cpuset(topology, env, affinity)
            .is_none_or(|whole| whole && topology.allowed.cpus == topology.cpus());
        return if has_node { accessible } else { Vec::new() };
    };
    if count == accessible.len() {
        return accessible;
    }
    if topology.gpus.is_empty() && in_job_cgroup {
        return (0..count).map(GpuRef::unlocated).collect();
    }
    // Under --gpu-bind=none nothing tells which of the node's GPUs are the step's.
    let listed = env.get("SLURM_STEP_GPUS").map(str::to_owned);
    let gpus = listed
        .or_else(|| scontrol::gpu_numbers(env))
        .map(|numbers| view.resolve(&numbers))
        .unwrap_or_default();
    let advice = "Leave out --gpu-bind=none.";
    if gpus.is_empty() {
        let message = format!(
            "the step has {count} of this node's GPUs, but neither Slurm's variables nor scontrol tell which"
        );
        findings.push(warning(Code::NoGpu, message, advice));
    } else if gpus.len() > count {
        let message = format!(
            "nothing tells which {count} of the job's {} GPUs are this step's, so it may use another step's",
            gpus.len()
        );
        findings.push(warning(Code::SharedGpu, message, advice));
    }
    gpus
}
