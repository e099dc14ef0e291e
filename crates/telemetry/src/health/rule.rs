//! A health rule, and what it looks at.

use rankwise_model::finding::{Code, Severity};
use rankwise_model::telemetry::{GpuFacts, Quantity, Sample};

use super::limits::Limits;
use super::persistence::{Outcome, Persistence};

/// One sample, and what else was seen with it.
#[derive(Debug, Clone, Default)]
pub struct Observation {
    /// The time since the observation before.
    pub seconds: f64,
    /// The sample may include the CPU load of the processes that use the GPU.
    pub sample: Sample,
    /// One of the user's processes has a context on the GPU.
    pub has_process: bool,
    pub xids: Vec<u64>,
    /// The other users' processes on the GPU.
    pub foreign_pids: Vec<u32>,
    /// Another rank samples the GPU, and this rank notes only whether it is used.
    pub is_usage_only: bool,
    /// The profiler has just seen a call to the GPU end.
    pub kernels_finish: bool,
    /// A process on the GPU has been seen to have NCCL loaded.
    pub may_run_nccl: bool,
}

pub(super) struct RuleInput<'a> {
    pub observation: &'a Observation,
    pub first: &'a Sample,
    pub facts: &'a GpuFacts,
    pub limits: &'a Limits,
}

impl RuleInput<'_> {
    pub(super) fn now(&self, quantity: Quantity) -> Option<f64> {
        self.observation.sample.get(&quantity).copied()
    }

    pub(super) fn growth(&self, quantity: Quantity) -> Option<f64> {
        Some(self.now(quantity)? - self.first.get(&quantity)?)
    }

    /// Returns `Some` only while the GPU is known to work, for the rules that excuse an idle GPU.
    pub(super) fn under_load(&self) -> Option<()> {
        is_under_load(&self.observation.sample).then_some(())
    }
}

pub(crate) fn is_under_load(sample: &Sample) -> bool {
    sample.get(&Quantity::BusyPct).is_some_and(|&percent| percent >= 50.0)
}

pub(super) struct Rule {
    pub code: Code,
    pub severity: Severity,
    /// The test returns `None` for an observation that says nothing either way.
    pub test: fn(&RuleInput) -> Option<Outcome>,
    pub persistence: Persistence,
    pub advice: &'static str,
}
