//! The interface through which a GPU of any vendor is read.

use std::collections::BTreeSet;

use rankwise_model::check::{RasState, UntestedCheck};
use rankwise_model::finding::{Code, Finding, Severity, Subject};
use rankwise_model::telemetry::Quantity::{self, *};
use rankwise_model::telemetry::{GpuFacts, Sample};

use crate::error_counters::ErrorCounter;

/// The quantities that a sensor reads. Each costs a call into the driver.
pub type Quantities = BTreeSet<Quantity>;

/// The quantities that the health rules, the summary and the record need.
pub const DEFAULT_QUANTITIES: [Quantity; 30] = [
    PowerW,
    EnergyJ,
    TemperatureC,
    MemoryTemperatureC,
    BusyPct,
    MemoryBusyPct,
    EncoderPct,
    DecoderPct,
    JpegPct,
    OpticalFlowPct,
    SmActivePct,
    TensorActivePct,
    Fp32ActivePct,
    Fp64ActivePct,
    IntegerActivePct,
    DramActivePct,
    ClockMhz,
    MemoryClockMhz,
    MemoryUsedMib,
    PcieRxMbPerS,
    PcieTxMbPerS,
    LinkGeneration,
    LinkWidth,
    PowerCap,
    ThermalSlowdown,
    HardwareSlowdown,
    PowerBrake,
    ClockSetting,
    EccCorrected,
    EccUncorrected,
];

/// One open GPU. Any of the calls can hang in the driver.
pub trait Sensor {
    fn facts(&self) -> GpuFacts;

    /// Reads one sample. Costly quantities are left out if the sample before was recent, unless this
    /// sample is the last.
    fn sample(&mut self, is_last: bool) -> Sample;

    /// Lists the processes on the GPU, if the driver tells them.
    fn processes(&self) -> Option<Vec<GpuProcess>>;

    /// Returns the driver's error events since the last call.
    fn xids(&mut self) -> Vec<u64> {
        Vec::new()
    }

    /// Returns the versions and the error state that neither the facts nor the samples have.
    fn ras_state(&self) -> RasState {
        RasState::default()
    }

    /// Reads the error counters that this GPU has. It is called far less often than `sample`.
    fn error_counters(&self) -> Vec<ErrorCounter> {
        Vec::new()
    }

    /// Asks the driver for the faults that it knows of. It loads nothing, and is quick.
    fn diagnose(&self) -> Diagnosis {
        Diagnosis::default()
    }

    /// Returns the power at this moment, for a GPU whose samples have an average.
    fn instant_power_w(&self) -> Option<f64> {
        None
    }
}

/// What a driver knows of a GPU's faults, and what it does not tell.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Diagnosis {
    /// The findings have no subject. An error makes the GPU fail `check`.
    pub findings: Vec<Finding>,
    pub untested_checks: Vec<UntestedCheck>,
}

impl Diagnosis {
    pub(crate) fn add_finding(
        &mut self,
        severity: Severity,
        code: Code,
        message: impl ToString,
        advice: &str,
    ) {
        self.findings.push(Finding::new(severity, code, Subject::default(), message, advice));
    }

    pub(crate) fn add_untested(&mut self, name: &str, reason: impl ToString) {
        self.untested_checks.push(UntestedCheck::new(name, reason));
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct GpuProcess {
    pub pid: u32,
    pub memory_mib: Option<f64>,
}

pub(crate) const MIB: f64 = (1 << 20) as f64;

/// Builds a sample. It calls the driver only for the chosen quantities, and leaves out impossible values.
pub(crate) struct SampleBuilder<'a> {
    pub quantities: &'a Quantities,
    pub sample: Sample,
}

impl SampleBuilder<'_> {
    pub(crate) fn read(&mut self, quantity: Quantity, read: impl FnOnce() -> Option<f64>) {
        self.read_together([quantity], || Some([read()?]));
    }

    /// Reads quantities that one call returns. A value from an earlier, better source is kept.
    pub(crate) fn read_together<const N: usize>(
        &mut self,
        returned: [Quantity; N],
        read: impl FnOnce() -> Option<[f64; N]>,
    ) {
        let is_needed = |quantity: &Quantity| {
            self.quantities.contains(quantity) && !self.sample.contains_key(quantity)
        };
        if returned.iter().any(is_needed) {
            let values = returned.into_iter().zip(read().into_iter().flatten());
            let new: Vec<_> = values
                .filter(|(quantity, value)| is_needed(quantity) && quantity.is_possible(*value))
                .collect();
            self.sample.extend(new);
        }
    }
}
