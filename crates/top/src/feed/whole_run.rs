//! Turns the summaries of a task that has ended into readings, so that it is shown like a running one.

use std::time::{Duration, Instant};

use itertools::Itertools;
use rankwise_analysis::{HostData, TaskData};
use rankwise_model::live::{GpuReading, NodeReading, RankReading};
use rankwise_model::profile::{Profile, Step};
use rankwise_model::telemetry::{GpuSummary, Quantity};

use super::nodes::{NodeState, Nodes, Pace, Presence};

pub(super) fn nodes(data: &TaskData) -> Nodes {
    let profiles = data.profile.ranks.values().map(|rank| &rank.profile);
    let mut by_host = profiles.into_group_map_by(|profile| &profile.host);
    let states = data.hosts.iter().map(|(name, host)| NodeState {
        host: name.clone(),
        reading: node_reading(host, &by_host.remove(name).unwrap_or_default()).into(),
        presence: Presence::Reporting,
        age: (Duration::ZERO, Instant::now()),
    });
    Nodes {
        states: states.collect(),
        pace: Pace::WholeRun,
        interval: Duration::ZERO,
        awaits_answers: false,
    }
}

fn node_reading(host: &HostData, profiles: &[&Profile]) -> NodeReading {
    let rank_reading = |rank: u32, profile: Option<&Profile>| {
        let has_rank = |gpu: &&GpuSummary| {
            let is_own = |pid| profile.is_some_and(|profile| profile.pids.contains(pid));
            host.gpus.len() == 1 || gpu.processes.iter().any(|process| is_own(&process.pid))
        };
        // The CPU time of ranks that one command has started is recorded only as a whole.
        let is_of_script = matches!(profile.and_then(|it| it.step), Some(Step::Launch(_)));
        let has_own_tree = !is_of_script && host.busy_cores.len() >= profiles.len();
        RankReading {
            rank,
            cpu_cores: host.busy_cores.get(&rank).copied().filter(|_| has_own_tree),
            gpus: host.gpus.iter().filter(has_rank).map(|it| it.gpu.identity()).unique().collect(),
            time: profile.map(Profile::total).unwrap_or_default(),
            ..RankReading::default()
        }
    };
    let ranks = if profiles.is_empty() {
        host.busy_cores.keys().map(|&rank| rank_reading(rank, None)).collect()
    } else {
        profiles.iter().map(|profile| rank_reading(profile.rank, Some(profile))).collect()
    };
    // Of the samplers that have read a GPU in turn, the one that did so longest stands for all.
    let longest_first =
        |a: &&GpuSummary, b: &&GpuSummary| b.time_series.seconds.total_cmp(&a.time_series.seconds);
    let gpus = host.gpus.iter().sorted_by(longest_first).unique_by(|it| it.gpu.identity());
    NodeReading { ranks, gpus: gpus.map(gpu_reading).collect(), ..NodeReading::default() }
}

fn gpu_reading(GpuSummary { gpu, facts, time_series, .. }: &GpuSummary) -> GpuReading {
    let values = time_series.values.iter().map(|(&quantity, range)| {
        (quantity, if quantity == Quantity::MemoryUsedMib { range.max } else { range.mean })
    });
    GpuReading::new(&gpu.name, gpu.identity(), facts, &values.collect())
}
