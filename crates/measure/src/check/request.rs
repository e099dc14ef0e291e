//! What `check` is asked to test.

use std::time::Duration;

use rankwise_benchmarks::StressFault;
use rankwise_model::check::Expectations;
use rankwise_model::hardware::DeviceId;
use rankwise_telemetry::Limits;

use crate::worker::WorkerConfig;

pub struct CheckRequest {
    /// The devices that the user has named. Without any, all GPUs and the CPU are tested.
    pub devices: Vec<DeviceId>,
    pub burn_time: Duration,
    /// The most bytes of each device's memory to test.
    pub memory: Option<u64>,
    pub injection: Option<Injection>,
    pub expected: Expectations,
    pub limits: Limits,
    pub workers: WorkerConfig,
}

/// A fault that the user injects, to see it caught.
#[derive(Debug, Clone, Copy)]
pub struct Injection {
    pub fault: StressFault,
    /// The device that gets the fault. Without one, all devices get it.
    pub device: Option<DeviceId>,
}
