//! What srun has done to its tasks, as their variables tell it.

use itertools::Itertools;
use rankwise_model::env::Env;
use rankwise_model::finding::{Code, Finding};
use rankwise_model::hardware::{CpuSet, Topology};

use super::warning;
use crate::visible::View;
use crate::{DetectedLauncher, LaunchContext, RankIdentity};

pub(super) const ASK_BY_NODE: &str =
    "Ask for GPUs by node (--gres=gpu:N or --gpus-per-node=N) and let rankwise bind deal them.";

/// The masks that srun gave this node's tasks.
pub(super) fn task_masks(env: &Env, tasks: usize) -> Option<Vec<CpuSet>> {
    let masks = cpu_bind_list(env, "mask_cpu")?.take(tasks);
    masks.map(|affinity| CpuSet::from_mask(affinity).ok().filter(|cpus| !cpus.is_empty())).collect()
}

fn cpu_bind_list<'a>(env: &'a Env, kind: &str) -> Option<std::str::Split<'a, char>> {
    env.get("SLURM_CPU_BIND_TYPE").filter(|given| given.starts_with(kind))?;
    Some(env.get("SLURM_CPU_BIND_LIST")?.split(','))
}

/// Whether the job has all that its cpuset allows; `None` outside Slurm. Slurm counts hardware
/// threads or cores, as the site chooses, so a count of cores needs the masks to bear it out.
pub(super) fn has_whole_cpuset(topology: &Topology, env: &Env, affinity: &CpuSet) -> Option<bool> {
    let (count, allowed): (usize, _) = (env.parse("SLURM_CPUS_ON_NODE")?, &topology.allowed.cpus);
    let known: CpuSet = task_masks(env, usize::MAX).iter().flatten().chain([affinity]).collect();
    Some(
        count >= allowed.len()
            || [count, topology.core_count(&known)] == [topology.core_count(allowed); 2],
    )
}

pub(super) fn poor_cpu_map(env: &Env, ranks: usize) -> Option<Finding> {
    let cpus = cpu_bind_list(env, "map_cpu")?.cycle().take(ranks).unique().count();
    let message = format!("srun's map_cpu puts {ranks} ranks on {cpus} of the CPUs");
    (cpus < ranks).then(|| warning(Code::SharedCore, message, "Leave out --cpu-bind."))
}

/// How srun was told to deal GPUs to tasks, if it was.
pub(super) fn gpu_binding(env: &Env) -> Option<&str> {
    let implied = [("SLURM_GPUS_PER_TASK", "per_task"), ("SLURM_NTASKS_PER_GPU", "single")];
    let stated = ["SLURMD_TRES_BIND", "SLURM_TRES_BIND"].iter().find_map(|name| env.get(name));
    let binding = match stated {
        Some(bindings) => bindings.split('+').find_map(|binding| binding.split_once("gpu:"))?.1,
        None => env
            .get("SLURM_GPU_BIND")
            .or_else(|| Some(implied.iter().find(|(name, _)| env.has(name))?.1))?,
    };
    Some(binding.trim_start_matches("verbose,")).filter(|&binding| binding != "none")
}

/// Whether each task is in a cgroup with only its own GPUs, which then all have the same numbers.
pub(crate) fn are_isolated(
    topology: &Topology,
    context: &LaunchContext,
    launch: &RankIdentity,
) -> bool {
    let (env, view) = (&context.env, View::new(topology, &context.env));
    let on_node = env.parse("SLURM_GPUS_ON_NODE").unwrap_or(view.on_node().count());
    let can_open = match view.on_node().next() {
        Some(_) => view.accessible().len(),
        None if context.in_job_cgroup => view.meant().map_or(on_node, |gpus| gpus.len()),
        None => on_node,
    };
    launch.launcher == DetectedLauncher::Slurm && gpu_binding(env).is_some() && can_open < on_node
}

/// What one rank can tell of a deal from its own part, the binding and the step's count.
pub(super) fn poor_gpu_deal(
    binding: &str,
    own: usize,
    ranks: usize,
    on_node: usize,
) -> Option<Finding> {
    let (kind, list) = binding.split_once(':').unwrap_or((binding, ""));
    let entries = list.split(',').flat_map(|entry| {
        let (entry, times) = entry.split_once('*').unwrap_or((entry, "1"));
        std::iter::repeat_n(entry, times.parse().unwrap_or(1))
    });
    let entries = entries.take(ranks);
    let dealt = match kind {
        "per_task" => own * ranks,
        "single" => ranks.div_ceil(list.parse().unwrap_or(1).max(1)),
        "map_gpu" => entries.unique().count(),
        "mask_gpu" => entries
            .filter_map(|affinity| CpuSet::from_mask(affinity).ok())
            .collect_vec()
            .iter()
            .collect::<CpuSet>()
            .len(),
        _ => on_node,
    };
    if (1..on_node).contains(&dealt) {
        let message =
            format!("srun gives its {ranks} ranks only {dealt} of the step's {on_node} GPUs");
        return Some(warning(
            if dealt < ranks { Code::SharedGpu } else { Code::IdleGpu },
            message,
            ASK_BY_NODE,
        ));
    }
    let message = format!("srun's GPU binding gives all {own} GPUs to one rank of {ranks}");
    (own == on_node && own > 1).then(|| warning(Code::SharedGpu, message, ASK_BY_NODE))
}
