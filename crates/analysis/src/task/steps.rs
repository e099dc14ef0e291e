//! Sorts out what the steps of a user's batch script have recorded about the same ranks and GPUs.

use std::collections::HashSet;
use std::mem;

use itertools::Itertools;
use rankwise_model::finding::{Code, Entity};
use rankwise_model::telemetry::{GpuSummary, Quantity};

use super::data::TaskData;

/// A GPU has been used if its utilization has ever reached this many percent.
const MIN_BUSY_PCT: f64 = 1.0;

/// Each step numbers its ranks from 0, so only the process ids tell whose binding an entry is.
pub(super) fn keep_bindings_of_main_step(data: &mut TaskData) {
    for (name, host) in &mut data.hosts {
        let all = mem::take(&mut host.replaced_ranks).into_iter();
        let all = all.chain(mem::take(&mut host.ranks).into_values());
        let of_main_step = all.filter(|binding| {
            let profile = data.profile.ranks.get(&binding.rank).map(|rank| &rank.profile);
            profile.is_some_and(|it| it.host == *name && it.pids.contains(&binding.pid))
        });
        host.ranks = of_main_step.map(|binding| (binding.rank, binding)).collect();
    }
}

/// A step that prepares the inputs leaves the GPUs idle, and that is no waste if the next one uses
/// them. If no step uses a GPU, one finding says so.
pub(super) fn drop_idle_gpus_that_other_steps_use(data: &mut TaskData) {
    let by_gpu = data.gpus().into_group_map_by(|it| (it.host.clone(), it.gpu.name.clone()));
    let was_used = |summary: &&GpuSummary| {
        let busy = summary.time_series.values.get(&Quantity::BusyPct);
        busy.is_some_and(|busy| busy.max >= MIN_BUSY_PCT)
    };
    let used_in_turn = by_gpu.into_iter().filter(|(_, it)| it.len() > 1 && it.iter().any(was_used));
    let mut settled: HashSet<_> = used_in_turn.map(|(gpu, _)| gpu).collect();
    data.findings.retain(|finding| match (finding.code, finding.subject.entities()) {
        (Code::IdleGpu, [Entity::Host(host), Entity::Gpu { name, .. }]) => {
            settled.insert((host.clone(), name.clone()))
        }
        _ => true,
    });
}
