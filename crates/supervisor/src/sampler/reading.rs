//! Joins a rank's processes, its GPUs and its profile into what `rankwise top` shows of it.

use itertools::Itertools;
use rankwise_model::hardware::CpuSet;
use rankwise_model::live::{RankActivity, RankReading};
use rankwise_model::telemetry::Quantity::{CpuCores, ResidentMib};
use rankwise_telemetry::ProcessTrees;

use super::gpu::SampledGpu;

pub(super) fn rank_reading(
    activity: &RankActivity,
    step: Option<u32>,
    trees: &ProcessTrees,
    gpus: &[SampledGpu],
) -> RankReading {
    let roots = activity.pids.iter().copied().collect_vec();
    let usage = trees.usage(&roots, CpuSet::len).sample;
    let processes = trees.processes(&roots);
    let is_used = |gpu: &&SampledGpu| processes.iter().any(|process| gpu.has_process(process.pid));
    let used = match gpus {
        // A rank that is given one GPU owns it, also while it is idle or the driver names no process.
        [only] => vec![only],
        _ => gpus.iter().filter(is_used).collect(),
    };
    RankReading {
        rank: activity.rank,
        step,
        cpu_cores: usage.get(&CpuCores).map(|cores| (cores * 100.0).round() / 100.0),
        resident_mib: usage.get(&ResidentMib).map(|mib| mib.round()),
        gpus: used.iter().map(|gpu| gpu.name.identity()).collect(),
        time: activity.time,
        place: activity.place.clone(),
        is_silent: false,
    }
}
