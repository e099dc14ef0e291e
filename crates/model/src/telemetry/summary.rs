//! What GPUs and processes went through, in short.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::check::ErrorCount;
use crate::hardware::{CpuSet, GpuRef};
use crate::telemetry::{MinMeanMax, Quantity};

/// A summary of all samples of one source.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct TimeSeries {
    /// The time of the last sample.
    pub until: Option<Timestamp>,
    pub seconds: f64,
    pub samples: u64,
    pub values: BTreeMap<Quantity, MinMeanMax>,
    /// The values of [`Quantity::TRENDS`] in consecutive parts of the time. A record has up to 32.
    pub trends: BTreeMap<Quantity, Vec<Option<MinMeanMax>>>,
    /// The length of each part, but for the last.
    pub part_seconds: Option<f64>,
}

impl TimeSeries {
    /// Returns the fraction of the time for which each sampled cause throttled the GPU.
    pub fn throttled_shares(&self) -> BTreeMap<Quantity, f64> {
        let mean = |quantity| Some(self.values.get(&quantity)?.mean);
        let share = |cause| {
            // A log of `nvidia-smi dmon` has violation columns in place of the causes.
            let violation = match cause {
                Quantity::PowerCap => mean(Quantity::PowerViolationPct).map(|pct| pct / 100.0),
                Quantity::ThermalSlowdown => mean(Quantity::ThermalViolation),
                _ => None,
            };
            Some((cause, mean(cause).or(violation)?.min(1.0)))
        };
        Quantity::THROTTLE_CAUSES.into_iter().filter_map(|(cause, _)| share(cause)).collect()
    }

    pub fn throttled_seconds(&self) -> BTreeMap<Quantity, f64> {
        self.throttled_shares()
            .into_iter()
            .map(|(cause, share)| (cause, share * self.seconds))
            .collect()
    }
}

/// What a GPU says of its own limits.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct GpuFacts {
    pub model: Option<String>,
    /// The release of the GPU's driver.
    pub driver: Option<String>,
    /// The memory without what the driver reserves for itself.
    pub memory_mib: Option<f64>,
    pub power_limit_w: Option<f64>,
    pub slowdown_temperature_c: Option<f64>,
    pub link_generation: Option<f64>,
    pub link_width: Option<f64>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct GpuSummary {
    pub host: String,
    /// The GPU's name here is the number that `nvidia-smi` or ROCm gives it.
    pub gpu: GpuRef,
    pub facts: GpuFacts,
    #[serde(flatten)]
    pub time_series: TimeSeries,
    pub energy_j: Option<f64>,
    /// The seconds of throttling, for each cause that the GPU reports.
    pub throttled_s: BTreeMap<Quantity, f64>,
    pub processes: Vec<GpuUser>,
    /// The error counters that grew while the GPU was watched.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub error_counts: BTreeMap<String, ErrorCount>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct GpuUser {
    pub pid: u32,
    /// The name is missing for a process in another PID namespace.
    pub program: Option<String>,
    pub peak_memory_mib: Option<f64>,
}

/// The process tree of one rank.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct TreeSummary {
    pub host: String,
    pub rank: u32,
    /// The CPUs that any of its threads could run on.
    pub cpus: CpuSet,
    pub cpu_seconds: f64,
    /// The sum of its processes' highest resident sizes, by the kernel's own count.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub peak_resident_mib: Option<f64>,
    #[serde(flatten)]
    pub time_series: TimeSeries,
}

/// The state of a GPU during a benchmark's timed passes.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Conditions {
    pub seconds: f64,
    pub samples: u64,
    pub clock_mhz: Option<f64>,
    pub memory_clock_mhz: Option<f64>,
    /// The power is also missing where the passes were over before the sensor had caught up.
    pub power_w: Option<f64>,
    pub temperature_c: Option<f64>,
    /// The width of the link to the host, at the end of the passes.
    pub link_width: Option<f64>,
    /// The throttled share of the time, for each cause that the GPU reports.
    pub throttled: BTreeMap<Quantity, f64>,
}

impl Conditions {
    /// Returns the power if the passes took a second or more, which a GPU needs to settle.
    pub fn settled_power_w(&self) -> Option<f64> {
        self.power_w.filter(|&watts| self.seconds >= 1.0 && watts > 0.0)
    }
}
