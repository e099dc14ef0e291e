//! The GPUs that each rank sees.

use rankwise_model::hardware::{CpuSet, GpuRef, Topology};

use super::lists;
use crate::launch::Launch;
use crate::programs::VISIBLE_GPU_VARIABLES;
use crate::script::Script;

/// The script is read once for each rank, so this bounds the cost.
const MAX_RANKS_THAT_CHOOSE: usize = 16;

pub(super) enum GpuBinding<'a> {
    /// Each rank sees all of the job's GPUs.
    Unbound,
    /// Each rank sees all that are local to its CPUs.
    Closest,
    /// Each rank takes some of the nearest GPUs that still have room for a rank.
    Dealt {
        gpus_per_rank: usize,
        ranks_per_gpu: usize,
    },
    List {
        list: &'a str,
        has_masks: bool,
    },
}

impl<'a> GpuBinding<'a> {
    /// Reads the value of `--gpu-bind`, which is empty if the option is not given.
    pub fn parse(text: &'a str, gpus_per_task: Option<u32>) -> Option<Self> {
        let text = text.strip_prefix("verbose").map_or(text, |rest| rest.trim_start_matches(','));
        let per_task = |gpus_per_rank| Self::Dealt { gpus_per_rank, ranks_per_gpu: 1 };
        Some(match (text.split_once(':').unwrap_or((text, "")), gpus_per_task) {
            (("", _), Some(count)) => per_task(count as usize),
            (("" | "none", _), _) => Self::Unbound,
            (("closest", _), _) => Self::Closest,
            (("per_task", count), _) => per_task(count.parse().ok()?),
            (("single", count), _) => {
                Self::Dealt { gpus_per_rank: 1, ranks_per_gpu: count.parse().ok()? }
            }
            ((kind @ ("map_gpu" | "mask_gpu"), list), _) => {
                Self::List { list, has_masks: kind == "mask_gpu" }
            }
            _ => return None,
        })
    }

    /// Returns the GPUs of ranks that have these CPUs.
    pub fn assign(
        &self,
        topology: &Topology,
        gpus: &[GpuRef],
        ranks: &[CpuSet],
    ) -> Option<Vec<Vec<GpuRef>>> {
        let is_local = |gpu: &GpuRef, cpus: &CpuSet| {
            topology.locate(gpu).is_some_and(|at| at.cpus.intersects(cpus))
        };
        match *self {
            Self::Unbound => Some(vec![gpus.to_vec(); ranks.len()]),
            Self::Closest => {
                let closest = |cpus| {
                    let local: Vec<_> =
                        gpus.iter().filter(|gpu| is_local(gpu, cpus)).cloned().collect();
                    (!local.is_empty()).then_some(local)
                };
                ranks.iter().map(closest).collect()
            }
            Self::Dealt { gpus_per_rank, ranks_per_gpu } => {
                let mut room = vec![ranks_per_gpu; gpus.len()];
                let mut take = |cpus| {
                    let free = (0..gpus.len()).filter(|&index| room[index] > 0);
                    let nearest = free.min_by_key(|&index| !is_local(&gpus[index], cpus))?;
                    room[nearest] -= 1;
                    Some(gpus[nearest].clone())
                };
                ranks.iter().map(|cpus| (0..gpus_per_rank).map(|_| take(cpus)).collect()).collect()
            }
            Self::List { list, has_masks } => {
                let sets = lists::for_each_rank(list, has_masks, ranks.len())?;
                sets.iter().map(|set| select(gpus, set.iter())).collect()
            }
        }
    }
}

/// Narrows each rank's GPUs as `CUDA_VISIBLE_DEVICES=$((3-SLURM_LOCALID))` in its `bash -c` does.
/// Returns `None` if the script sets such a variable to something unknown.
pub(super) fn chosen_by_script(
    script: &Script,
    launch: &Launch,
    ranks: Vec<Vec<GpuRef>>,
) -> Option<Vec<Vec<GpuRef>>> {
    let names_gpus = |name: &str| VISIBLE_GPU_VARIABLES.contains(&name);
    let mut in_tasks = script.commands()[launch.command].inner.clone();
    let sets_gpus =
        |&index: &usize| script.commands()[index].assignments.iter().any(|it| names_gpus(&it.name));
    let Some(choosing) = in_tasks.rfind(sets_gpus) else { return Some(ranks) };
    if ranks.len() > MAX_RANKS_THAT_CHOOSE || script.commands()[choosing].scope.is_conditional {
        return None;
    }
    let choose = |(local_rank, gpus): (usize, Vec<GpuRef>)| {
        let shell = script.shell_with(|env| env.in_child_shells.set("SLURM_LOCALID", local_rank));
        let assignment =
            shell.commands.get(choosing)?.assignments.iter().find(|it| names_gpus(&it.name))?;
        // The runtime shows no GPU for an index that does not exist.
        Some(select(&gpus, assignment.value.numbers()?).unwrap_or_default())
    };
    ranks.into_iter().enumerate().map(choose).collect()
}

fn select(gpus: &[GpuRef], indices: impl IntoIterator<Item = u32>) -> Option<Vec<GpuRef>> {
    indices.into_iter().map(|index| gpus.get(index as usize).cloned()).collect()
}
