//! What `check` is asked to test.

use std::path::PathBuf;
use std::time::Duration;

use jiff::Timestamp;
use rankwise_benchmarks::StressFault;
use rankwise_model::check::{CheckMode, Expectations, NodeCheck, Stage, TestPlan};
use rankwise_model::hardware::DeviceId;
use rankwise_telemetry::Limits;
use serde::{Deserialize, Serialize};

use crate::worker::WorkerConfig;

#[derive(Clone, Serialize, Deserialize)]
pub struct CheckRequest {
    /// The scheduler's name for this node.
    pub node_name: String,
    pub plan: TestPlan,
    /// The stages that the user has asked for by name. A node cannot pass without them.
    pub named_stages: Vec<Stage>,
    /// The devices that the user has named. Without any, all GPUs and the CPU are tested.
    pub devices: Vec<DeviceId>,
    /// The most bytes of each device's memory to test.
    pub memory: Option<u64>,
    /// The directories in which the storage stage measures.
    pub storage: Vec<PathBuf>,
    pub injection: Option<Injection>,
    pub expected: Expectations,
    pub limits: Limits,
    pub workers: WorkerConfig,
}

impl CheckRequest {
    pub(super) fn has_stage(&self, stage: Stage) -> bool {
        self.plan.stages.contains(&stage)
    }

    pub(super) fn burn_time(&self) -> Duration {
        Duration::from_secs_f64(self.plan.burn_seconds)
    }

    pub(super) fn is_full(&self) -> bool {
        self.plan.mode == CheckMode::Full
    }

    /// Returns a check of this node that has no results yet.
    pub(super) fn empty_check(&self) -> NodeCheck {
        NodeCheck {
            host: self.node_name.clone(),
            expected: self.expected.clone(),
            plan: Some(self.plan.clone()),
            started: Some(Timestamp::now()),
            ..NodeCheck::default()
        }
    }
}

/// A fault that the user injects, to see it caught.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Injection {
    pub fault: StressFault,
    /// The device that gets the fault. Without one, all devices get it.
    pub device: Option<DeviceId>,
}
