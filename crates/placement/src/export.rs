//! A plan in other tools' words.

use itertools::Itertools;
use rankwise_model::binding::{Binding, MemoryMode};
use rankwise_model::hardware::{CpuSet, Topology, ranges};

use crate::{Plan, Pool};

pub fn srun_flags(plan: &Plan, pool: &Pool) -> String {
    let each = |text: &dyn Fn(&Binding) -> String| plan.ranks.iter().map(text).join(",");
    let all = |holds: &dyn Fn(&Binding) -> bool| plan.ranks.iter().all(holds);
    let nodes = |rank: &Binding| rank.memory.nodes.iter().copied().collect::<CpuSet>();
    let mut flags = vec![
        format!("--ntasks-per-node={}", plan.ranks.len()),
        format!("--cpu-bind=mask_cpu:{}", each(&|rank| rank.cpus.to_mask())),
    ];
    if all(&|rank| rank.gpus.len() == 1) {
        flags.push(format!(
            "--gpu-bind=map_gpu:{}",
            each(&|rank| positions(rank, pool).to_string())
        ));
    } else if all(&|rank| !rank.gpus.is_empty()) {
        flags
            .push(format!("--gpu-bind=mask_gpu:{}", each(&|rank| positions(rank, pool).to_mask())));
    }
    // srun can prefer only one node. For several, first touch is the nearer match.
    if all(&|rank| rank.memory.mode == MemoryMode::Bind) {
        flags.push(format!("--mem-bind=mask_mem:{}", each(&|rank| nodes(rank).to_mask())));
    } else if all(&|rank| rank.memory.nodes.len() == 1) {
        flags.push(format!("--mem-bind=prefer,map_mem:{}", each(&|rank| nodes(rank).to_string())));
    }
    flags.join(" ")
}

/// The flags of hpl.sh, which `bind` also takes.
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
        list("--gpu-affinity", &|rank| positions(rank, pool).iter().join(",")),
        list("--mem-affinity", &|rank| ranges(rank.memory.nodes.clone())),
        list("--ucx-affinity", &|rank| rank.nics.iter().filter(has_verbs).join(",")),
    ];
    flags.into_iter().flatten().join(" ")
}

fn positions(rank: &Binding, pool: &Pool) -> CpuSet {
    (0..)
        .zip(&pool.gpus)
        .filter(|(_, gpu)| rank.gpus.contains(gpu))
        .map(|(position, _)| position)
        .collect()
}
