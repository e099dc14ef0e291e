//! Reads from Slurm's variables how srun has bound its tasks.

use std::iter::repeat_n;
use std::str::Split;

use itertools::Itertools;
use rankwise_model::counted;
use rankwise_model::env::Env;
use rankwise_model::finding::{Code, Finding};
use rankwise_model::hardware::{CpuSet, Topology};

use crate::gpu_view::GpuView;
use crate::launch::{DetectedLauncher, LaunchContext, RankIdentity};
use crate::warning::about_all_ranks;

pub(super) const ASK_PER_NODE: &str =
    "Ask for GPUs per node (--gres=gpu:N or --gpus-per-node=N), and let rankwise bind assign them.";

/// Returns the CPU masks of the node's first `tasks` tasks, or none if srun does not list them.
pub(super) fn task_masks(env: &Env, tasks: usize) -> Vec<CpuSet> {
    let masks = cpu_bind_list(env, "mask_cpu").into_iter().flatten().take(tasks);
    let parse = |mask| CpuSet::from_mask(mask).ok().filter(|cpus| !cpus.is_empty());
    masks.map(parse).collect::<Option<_>>().unwrap_or_default()
}

fn cpu_bind_list<'a>(env: &'a Env, kind: &str) -> Option<Split<'a, char>> {
    if !env.get("SLURM_CPU_BIND_TYPE")?.starts_with(kind) {
        return None;
    }
    Some(env.get("SLURM_CPU_BIND_LIST")?.split(','))
}

/// Returns whether the job owns its whole cpuset, or `None` outside Slurm. A site chooses whether
/// Slurm counts hardware threads or cores, so a count of cores must be confirmed by the masks.
pub(super) fn has_whole_cpuset(topology: &Topology, env: &Env, affinity: &CpuSet) -> Option<bool> {
    let count: usize = env.parse("SLURM_CPUS_ON_NODE")?;
    let allowed = &topology.allowed.cpus;
    let cores = topology.core_count(allowed);
    let known: CpuSet = task_masks(env, usize::MAX).iter().chain([affinity]).collect();
    Some(count >= allowed.len() || count == cores && topology.core_count(&known) == cores)
}

pub(super) fn check_cpu_map(env: &Env, ranks: usize) -> Option<Finding> {
    let cpus = cpu_bind_list(env, "map_cpu")?.cycle().take(ranks).unique().count();
    (cpus < ranks).then(|| {
        let message = format!("--cpu-bind=map_cpu puts {ranks} ranks on {}", counted(cpus, "CPU"));
        about_all_ranks(Code::SharedCore, message, "Remove --cpu-bind from srun's options.")
    })
}

/// Returns the value of srun's `--gpu-bind`, whether it was given or implied by another option.
pub(super) fn gpu_bind(env: &Env) -> Option<&str> {
    let value = if let Some(tres) = env.get("SLURMD_TRES_BIND").or(env.get("SLURM_TRES_BIND")) {
        tres.split('+').find_map(|binding| binding.split_once("gpu:"))?.1
    } else if let Some(value) = env.get("SLURM_GPU_BIND") {
        value
    } else if env.has("SLURM_GPUS_PER_TASK") {
        "per_task"
    } else if env.has("SLURM_NTASKS_PER_GPU") {
        "single"
    } else {
        return None;
    };
    Some(value.trim_start_matches("verbose,")).filter(|&value| value != "none")
}

/// Returns whether each task is in a cgroup with only its own GPUs, which it then numbers from 0.
pub(crate) fn gpus_are_isolated(
    topology: &Topology,
    context: &LaunchContext,
    rank: &RankIdentity,
) -> bool {
    if rank.launcher != DetectedLauncher::Slurm || gpu_bind(&context.env).is_none() {
        return false;
    }
    let view = GpuView::new(topology, &context.env);
    let in_step = context.env.parse("SLURM_GPUS_ON_NODE").unwrap_or(view.on_node().count());
    if view.on_node().next().is_some() {
        return view.accessible().len() < in_step;
    }
    context.in_job_cgroup && view.requested().is_some_and(|gpus| gpus.len() < in_step)
}

/// Warns if `gpu_bind` leaves GPUs idle or shared. A rank knows only how many GPUs it has itself
/// (`own`) and how many the step has on the node (`in_step`).
pub(super) fn check_gpu_bind(
    gpu_bind: &str,
    own: usize,
    ranks: usize,
    in_step: usize,
) -> Option<Finding> {
    let (kind, list) = gpu_bind.split_once(':').unwrap_or((gpu_bind, ""));
    let entries = list.split(',').flat_map(|entry| {
        let (entry, times) = entry.split_once('*').unwrap_or((entry, "1"));
        repeat_n(entry, times.parse().unwrap_or(1))
    });
    let entries = entries.take(ranks);
    let used = match kind {
        "per_task" => own * ranks,
        "single" => ranks.div_ceil(list.parse().unwrap_or(1).max(1)),
        "map_gpu" => entries.unique().count(),
        "mask_gpu" => {
            let masks = entries.filter_map(|mask| CpuSet::from_mask(mask).ok()).collect_vec();
            CpuSet::from_iter(&masks).len()
        }
        _ => in_step,
    };
    if (1..in_step).contains(&used) {
        let code = if used < ranks { Code::SharedGpu } else { Code::IdleGpu };
        let message = format!("srun gives {ranks} ranks only {used} of the step's {in_step} GPUs");
        return Some(about_all_ranks(code, message, ASK_PER_NODE));
    }
    (own == in_step && own > 1).then(|| {
        let message = format!("srun gives all {own} GPUs to one of the {ranks} ranks");
        about_all_ranks(Code::SharedGpu, message, ASK_PER_NODE)
    })
}
