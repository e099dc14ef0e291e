//! Writes a plan as flags for other tools.

use itertools::Itertools;
use rankwise_model::binding::{Binding, MemoryMode};
use rankwise_model::hardware::{CpuSet, Topology, ranges};

use crate::plan::Plan;
use crate::pool::Pool;

pub fn srun_flags(plan: &Plan, pool: &Pool) -> String {
    let ranks = &plan.ranks;
    let mut flags = vec![format!("--ntasks-per-node={}", ranks.len())];
    let mut add = |flag: &str, entry: &dyn Fn(&Binding) -> String| {
        flags.push(format!("{flag}:{}", ranks.iter().map(entry).join(",")));
    };
    add("--cpu-bind=mask_cpu", &|rank| rank.cpus.to_mask());
    if ranks.iter().all(|rank| rank.gpus.len() == 1) {
        add("--gpu-bind=map_gpu", &|rank| gpu_indices(rank, pool).to_string());
    } else if ranks.iter().all(|rank| !rank.gpus.is_empty()) {
        add("--gpu-bind=mask_gpu", &|rank| gpu_indices(rank, pool).to_mask());
    }
    // srun can prefer only one NUMA node. For several, the default of first touch is the best match.
    let nodes = |rank: &Binding| rank.memory.nodes.iter().copied().collect::<CpuSet>();
    if ranks.iter().all(|rank| rank.memory.mode == MemoryMode::Bind) {
        add("--mem-bind=mask_mem", &|rank| nodes(rank).to_mask());
    } else if ranks.iter().all(|rank| rank.memory.nodes.len() == 1) {
        add("--mem-bind=prefer,map_mem", &|rank| nodes(rank).to_string());
    }
    flags.join(" ")
}

/// Returns the flags for NVIDIA's hpl.sh, which `bind` also takes.
pub fn hpl_flags(plan: &Plan, pool: &Pool, topology: &Topology) -> String {
    let list = |flag: &str, entry: &dyn Fn(&Binding) -> String| {
        let entries = plan.ranks.iter().map(entry).collect_vec();
        (!entries.contains(&String::new())).then(|| format!("{flag} {}", entries.join(":")))
    };
    let cores = plan.ranks.iter().map(|rank| topology.core_count(&rank.cpus)).min();
    let has_verbs = |name: &&String| topology.nic(name).is_none_or(|nic| !nic.ports.is_empty());
    let flags = [
        list("--cpu-affinity", &|rank| rank.cpus.to_string()),
        cores.map(|cores| format!("--cpu-cores-per-rank {cores}")),
        list("--gpu-affinity", &|rank| gpu_indices(rank, pool).iter().join(",")),
        list("--mem-affinity", &|rank| ranges(rank.memory.nodes.clone())),
        list("--ucx-affinity", &|rank| rank.nics.iter().filter(has_verbs).join(",")),
    ];
    flags.into_iter().flatten().join(" ")
}

/// Returns the indices of a rank's GPUs in the pool, as a set that prints as a list or a mask.
fn gpu_indices(rank: &Binding, pool: &Pool) -> CpuSet {
    pool.gpus.iter().positions(|gpu| rank.gpus.contains(gpu)).map(|index| index as u32).collect()
}
