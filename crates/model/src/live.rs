//! What a node's ranks and GPUs are doing at this moment, as `rankwise top` shows it.

use std::collections::BTreeSet;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::finding::Finding;
use crate::profile::Breakdown;
use crate::telemetry::{GpuFacts, Quantity, Sample};

/// A node that nobody asks writes a reading this often.
pub const UNASKED_INTERVAL: Duration = Duration::from_secs(30);

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct NodeReading {
    /// When the node wrote the reading, by its own clock.
    pub at: Timestamp,
    /// The age that the oldest sample had by then.
    pub sample_age_seconds: f64,
    pub ranks: Vec<RankReading>,
    pub gpus: Vec<GpuReading>,
    /// What the node's samplers have found so far.
    pub findings: Vec<Finding>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RankReading {
    pub rank: u32,
    /// The job step of a user's batch script that the rank belongs to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub step: Option<u32>,
    pub cpu_cores: Option<f64>,
    pub resident_mib: Option<f64>,
    /// The [`GpuReading::identity`] of each GPU that the rank uses.
    pub gpus: Vec<String>,
    /// The recent seconds in each category, which are all 0 for a rank that is not profiled.
    pub time: Breakdown,
    /// A place at which the rank spends its largest category, such as `train.py:48 (all_reduce)`.
    pub place: Option<String>,
    /// The rank's sampler has not answered, so these values are old.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_silent: bool,
}

/// A value that the GPU does not give is `None`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct GpuReading {
    /// The number that `nvidia-smi` or ROCm gives the GPU.
    pub number: String,
    /// The GPU's UUID, or else its PCI address.
    pub identity: String,
    pub model: Option<String>,
    pub busy_pct: Option<f64>,
    pub sm_active_pct: Option<f64>,
    pub tensor_active_pct: Option<f64>,
    pub memory_used_mib: Option<f64>,
    pub memory_mib: Option<f64>,
    pub power_w: Option<f64>,
    pub power_limit_w: Option<f64>,
    pub temperature_c: Option<f64>,
    pub clock_mhz: Option<f64>,
    /// Those of the [`Quantity::THROTTLE_CAUSES`] that hold.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub throttled_by: Vec<Quantity>,
}

/// What the profiler knows of a running rank.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct RankActivity {
    pub rank: u32,
    pub pids: BTreeSet<u32>,
    /// How the last ten or more seconds divide into the categories.
    pub time: Breakdown,
    pub place: Option<String>,
}

impl GpuReading {
    /// The quantities that a reading takes from a sample, apart from the causes of throttling.
    pub const QUANTITIES: [Quantity; 7] = [
        Quantity::BusyPct,
        Quantity::SmActivePct,
        Quantity::TensorActivePct,
        Quantity::MemoryUsedMib,
        Quantity::PowerW,
        Quantity::TemperatureC,
        Quantity::ClockMhz,
    ];

    /// The values are rounded to whole numbers, which keeps the files of a large task small.
    pub fn new(number: &str, identity: String, facts: &GpuFacts, sample: &Sample) -> Self {
        let value = |quantity| sample.get(&quantity).map(|value| value.round());
        let causes = Quantity::THROTTLE_CAUSES.into_iter().map(|(cause, _)| cause);
        Self {
            number: number.to_owned(),
            identity,
            model: facts.model.clone(),
            busy_pct: value(Quantity::BusyPct),
            sm_active_pct: value(Quantity::SmActivePct),
            tensor_active_pct: value(Quantity::TensorActivePct),
            memory_used_mib: value(Quantity::MemoryUsedMib),
            memory_mib: facts.memory_mib.map(f64::round),
            power_w: value(Quantity::PowerW),
            power_limit_w: facts.power_limit_w.map(f64::round),
            temperature_c: value(Quantity::TemperatureC),
            clock_mhz: value(Quantity::ClockMhz),
            throttled_by: causes.filter(|&cause| value(cause) == Some(1.0)).collect(),
        }
    }

    /// Returns the share of the memory that is in use.
    pub fn memory_share(&self) -> Option<f64> {
        Some(self.memory_used_mib? / self.memory_mib.filter(|&total| total > 0.0)?)
    }
}

impl NodeReading {
    /// Adds what another sampler on the same node has seen.
    pub fn include(&mut self, other: Self) {
        self.sample_age_seconds = self.sample_age_seconds.max(other.sample_age_seconds);
        self.ranks.extend(other.ranks);
        // Job steps that run at the same time each sample the GPUs that they share.
        for gpu in other.gpus {
            if self.gpus.iter().all(|known| known.identity != gpu.identity) {
                self.gpus.push(gpu);
            }
        }
        for finding in other.findings {
            if !self.findings.contains(&finding) {
                self.findings.push(finding);
            }
        }
    }
}
