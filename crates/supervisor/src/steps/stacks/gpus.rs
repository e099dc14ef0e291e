//! Joins the ranks' stalls with what their GPUs do. A host that waits for a working GPU is healthy.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::Instant;

use itertools::Itertools;
use rankwise_model::stacks::{Blocker, RankStack, RankState, StackGroup};
use rankwise_model::telemetry::GpuActivity;
use serde::{Deserialize, Serialize};

use super::lock;
use crate::protocol::GpuState;

/// A GPU's state, and the time for which it has done no work.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct GpuReport {
    state: GpuState,
    seconds_without_work: f64,
}

/// The states of the GPUs that this rank samples, each with the time at which it stopped working.
#[derive(Default)]
pub(crate) struct GpuHistory(Mutex<HashMap<String, (GpuState, Instant)>>);

impl GpuHistory {
    pub(crate) fn update(&self, states: Vec<GpuState>) {
        let mut known = lock(&self.0);
        let with_time = |state: GpuState| {
            let resting =
                known.get(&state.name).filter(|(old, _)| old.activity != GpuActivity::Working);
            let since = resting.map_or(Instant::now(), |&(_, since)| since);
            (state.name.clone(), (state, since))
        };
        *known = states.into_iter().map(with_time).collect();
    }

    pub(super) fn now(&self) -> Vec<GpuReport> {
        let report = |(state, since): &(GpuState, Instant)| {
            let works = state.activity == GpuActivity::Working;
            let seconds_without_work = if works { 0.0 } else { since.elapsed().as_secs_f64() };
            GpuReport { state: state.clone(), seconds_without_work }
        };
        lock(&self.0).values().map(report).collect()
    }
}

/// Returns the rank's group, given all GPUs that are sampled on its node.
pub(super) fn with_gpus(rank: RankStack, gpus: &[GpuReport]) -> StackGroup {
    let RankStack { mut group, pids, has_used_gpu } = rank;
    let has_rank = |gpu: &&GpuReport| gpu.state.pids.iter().any(|pid| pids.contains(pid));
    let mut own = gpus.iter().filter(has_rank).collect_vec();
    // In a container, or under MPS, the driver does not tell which processes use a GPU.
    if own.is_empty() && has_used_gpu && gpus.iter().all(|gpu| gpu.state.pids.is_empty()) {
        own.extend(gpus);
    }
    if !group.has_answered() {
        return group;
    }
    group.gpu = own.iter().map(|gpu| gpu.state.activity).max();
    if let RankState::Stalled { blocker, seconds } = group.state {
        // Without a reading, a long kernel cannot be told from one that hangs.
        let may_work = group.gpu.map_or(blocker == Blocker::Gpu, |it| it == GpuActivity::Working);
        let seconds = own.iter().map(|gpu| gpu.seconds_without_work).fold(seconds, f64::min);
        group.state =
            if may_work { RankState::Running } else { RankState::Stalled { blocker, seconds } };
    }
    group
}

#[cfg(test)]
mod tests {
    use GpuActivity::*;

    use super::*;

    #[test]
    fn a_stall_lasts_only_as_long_as_the_ranks_own_gpu_has_done_no_work() {
        let stalled = |seconds| RankState::Stalled { blocker: Blocker::Gpu, seconds };
        let state_with = |gpus: &[(&[u32], GpuActivity)]| {
            let gpus = gpus.iter().map(|&(pids, activity)| GpuReport {
                state: GpuState { name: String::new(), pids: pids.to_vec(), activity },
                seconds_without_work: 7.0,
            });
            let group = StackGroup::of_rank(0, "n1", stalled(30.0));
            let rank = RankStack { group, pids: [10].into(), has_used_gpu: true };
            with_gpus(rank, &gpus.collect_vec()).state
        };
        assert_eq!(state_with(&[(&[10], Spinning), (&[11], Working)]), stalled(7.0));
        assert_eq!(state_with(&[(&[10], Working)]), RankState::Running);
        assert_eq!(state_with(&[(&[], Spinning)]), stalled(7.0));
        assert_eq!(state_with(&[(&[], Spinning), (&[], Working)]), RankState::Running);
        assert_eq!(state_with(&[]), RankState::Running);
    }
}
