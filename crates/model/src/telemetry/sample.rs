//! What is read from GPUs and processes while they work.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// The names carry the units. A throttle cause is 1 or 0, so its mean is a share of the time.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Quantity {
    PowerW,
    /// The energy since the sampling began.
    EnergyJ,
    TemperatureC,
    MemoryTemperatureC,
    /// The share of the time in which some kernel ran, however small.
    BusyPct,
    MemoryBusyPct,
    EncoderPct,
    DecoderPct,
    JpegPct,
    OpticalFlowPct,
    /// The share of the multiprocessors that really had work.
    SmActivePct,
    TensorActivePct,
    /// How active the SMs' own f32 units were, as opposed to their tensor cores.
    Fp32ActivePct,
    Fp64ActivePct,
    IntegerActivePct,
    DramActivePct,
    ClockMhz,
    MemoryClockMhz,
    MemoryUsedMib,
    Bar1UsedMib,
    ProtectedMemoryMib,
    PcieRxMbPerS,
    PcieTxMbPerS,
    PcieReplays,
    LinkGeneration,
    LinkWidth,
    PowerCap,
    ThermalSlowdown,
    HardwareSlowdown,
    PowerBrake,
    /// An administrator has set lower clocks.
    ClockSetting,
    PowerViolationPct,
    ThermalViolation,
    /// The ECC counts are those since the driver was loaded.
    EccCorrected,
    EccUncorrected,
    /// The CPU time per second.
    CpuCores,
    /// The utilization of a process tree's busiest thread, or of all its cores if that is higher.
    CpuLoadPct,
    ResidentMib,
    Threads,
}

/// What a GPU did between two samples. The order says which of several GPUs counts for a rank.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum GpuActivity {
    Idle,
    /// A kernel ran all the time, but it neither computed nor moved data.
    Spinning,
    Working,
}

impl Quantity {
    /// A summary keeps a time series of these quantities.
    pub const TRENDS: [Self; 7] = [
        Self::BusyPct,
        Self::PowerW,
        Self::ClockMhz,
        Self::MemoryUsedMib,
        Self::TemperatureC,
        Self::CpuCores,
        Self::ResidentMib,
    ];

    /// The causes of throttling, with the name under which each is printed.
    pub const THROTTLE_CAUSES: [(Self, &str); 5] = [
        (Self::PowerCap, "power cap"),
        (Self::ThermalSlowdown, "heat"),
        (Self::HardwareSlowdown, "hardware slowdown"),
        (Self::PowerBrake, "power brake"),
        (Self::ClockSetting, "clock setting"),
    ];

    /// Returns whether any hardware could have this value. Drivers sometimes answer with an error code or
    /// a counter that has wrapped, and one such value would outweigh a whole run's samples.
    pub fn is_possible(self, value: f64) -> bool {
        use Quantity::*;
        let range = match self {
            // Activity counters can overshoot by a rounding error.
            BusyPct | MemoryBusyPct | EncoderPct | DecoderPct | JpegPct | OpticalFlowPct
            | SmActivePct | TensorActivePct | Fp32ActivePct | Fp64ActivePct | IntegerActivePct
            | DramActivePct | PowerViolationPct | CpuLoadPct => 0.0..100.5,
            // Some versions of dmon print a percentage for the thermal violation.
            ThermalViolation => 0.0..100.5,
            PowerCap | ThermalSlowdown | HardwareSlowdown | PowerBrake | ClockSetting => 0.0..1.5,
            TemperatureC | MemoryTemperatureC => -50.0..200.0,
            PowerW => 0.0..1e4,
            ClockMhz => 0.0..1e4,
            MemoryClockMhz => 0.0..5e4,
            MemoryUsedMib | Bar1UsedMib | ProtectedMemoryMib => 0.0..1e7,
            PcieRxMbPerS | PcieTxMbPerS => 0.0..1e6,
            LinkGeneration | LinkWidth => 0.0..64.0,
            PcieReplays | EccCorrected | EccUncorrected => 0.0..f64::from(u32::MAX),
            EnergyJ | CpuCores | ResidentMib | Threads => 0.0..1e12,
        };
        range.contains(&value)
    }
}

/// Returns whether sampling had stopped between two samples that are `step_s` seconds apart. One missed
/// sample is no gap, and neither is a second's delay on a busy node.
pub fn is_sampling_gap(step_s: f64, usual_step_s: f64) -> bool {
    step_s > 2.0 * usual_step_s + 1.0
}

/// The values read at one moment. A value that the device does not report is absent, never 0.
pub type Sample = BTreeMap<Quantity, f64>;

/// The range of a quantity. It is stored as `[min, mean, max]`, or as one number where all three are equal.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(from = "Written", into = "Written")]
pub struct MinMeanMax {
    pub min: f64,
    pub mean: f64,
    pub max: f64,
}

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum Written {
    One(f64),
    Three([f64; 3]),
}

impl From<f64> for MinMeanMax {
    fn from(value: f64) -> Self {
        Self { min: value, mean: value, max: value }
    }
}

impl From<Written> for MinMeanMax {
    fn from(written: Written) -> Self {
        match written {
            Written::One(value) => value.into(),
            Written::Three([min, mean, max]) => Self { min, mean, max },
        }
    }
}

impl From<MinMeanMax> for Written {
    fn from(MinMeanMax { min, mean, max }: MinMeanMax) -> Self {
        if min == max { Self::One(min) } else { Self::Three([min, mean, max]) }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Source {
    /// The GPU with this UUID, or else with this PCI address.
    Gpu(String),
    /// The process tree of this rank.
    Rank(u32),
}

/// One sample, or those of a stretch of time.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Window {
    pub host: String,
    pub source: Source,
    /// The time of the last sample.
    pub until: Timestamp,
    /// The time that the samples stand for: that since the window before, without any gap.
    pub seconds: f64,
    pub samples: u32,
    pub values: BTreeMap<Quantity, MinMeanMax>,
}
