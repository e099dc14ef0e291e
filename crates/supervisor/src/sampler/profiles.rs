//! What the sampler learns from the supervisor's profiler, and has told it.

use std::time::{Duration, Instant};

use crate::protocol::{GpuState, PROGRESS_INTERVAL};

/// After this time most programs have started, and the user can still save most of the allocation.
const INTERIM_AFTER: Duration = Duration::from_secs(300);

pub(super) struct ProfilerState {
    /// Only the first rank is judged early, since all ranks of a launch share one log.
    interim_at: Option<Instant>,
    last_gpu_progress: Option<Instant>,
    /// The states that the supervisor has been told.
    gpu_states: Vec<GpuState>,
}

impl ProfilerState {
    pub(super) fn new(rank: u32) -> Self {
        Self {
            interim_at: (rank == 0).then(|| Instant::now() + INTERIM_AFTER),
            last_gpu_progress: None,
            gpu_states: Vec::new(),
        }
    }

    /// Returns true once, when it is time for the interim summary.
    pub(super) fn take_interim_turn(&mut self) -> bool {
        self.interim_at.take_if(|at| Instant::now() >= *at).is_some()
    }

    /// Returns the GPUs' states if the supervisor has not been told them yet.
    pub(super) fn changed(&mut self, states: Vec<GpuState>) -> Option<Vec<GpuState>> {
        (std::mem::replace(&mut self.gpu_states, states.clone()) != states).then_some(states)
    }

    pub(super) fn note_gpu_progress(&mut self) {
        self.last_gpu_progress = Some(Instant::now());
    }

    pub(super) fn has_gpu_progress(&self) -> bool {
        self.last_gpu_progress.is_some_and(|then| then.elapsed() < 2 * PROGRESS_INTERVAL)
    }

    pub(super) fn has_seen_gpu_calls(&self) -> bool {
        self.last_gpu_progress.is_some()
    }
}
