//! One GPU, of any make, as something to read.

use std::collections::BTreeSet;

use rankwise_linux::Sysroot;
use rankwise_model::check::RasState;
use rankwise_model::hardware::{Gpu, Vendor};
use rankwise_model::telemetry::Quantity::{self, *};
use rankwise_model::telemetry::{GpuFacts, Sample};

use crate::{amd, nvidia};

/// Each quantity costs a call into the driver, so only these are read.
pub type Wanted = BTreeSet<Quantity>;

/// What the rules, the summary and the record need.
pub const EVERYDAY: [Quantity; 27] = [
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

/// Any of its calls can hang in the driver.
pub trait Sensor {
    fn facts(&self) -> GpuFacts;

    /// Costly quantities are left out of samples that follow each other closely, but for the last.
    fn sample(&mut self, is_last: bool) -> Sample;

    /// `None` where the driver does not tell.
    fn processes(&self) -> Option<Vec<GpuProcess>>;

    /// The driver's error events since the last call.
    fn xids(&mut self) -> Vec<u64> {
        Vec::new()
    }

    /// Without what its facts and samples tell.
    fn service(&self) -> RasState {
        RasState::default()
    }

    /// The power of this moment, where a sample has an average.
    fn instant_power_w(&self) -> Option<f64> {
        None
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct GpuProcess {
    pub pid: u32,
    pub memory_mib: Option<f64>,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Reading {
    pub sample: Sample,
    pub processes: Vec<GpuProcess>,
    pub xids: Vec<u64>,
}

/// The error says why this GPU cannot be sampled.
pub fn open(gpu: &Gpu, wanted: Wanted, root: &Sysroot) -> Result<Box<dyn Sensor>, String> {
    match gpu.vendor {
        Vendor::Nvidia => Ok(Box::new(nvidia::Nvidia::open(gpu, wanted)?)),
        Vendor::Amd => Ok(Box::new(amd::Amd::open(gpu, wanted, root)?)),
        Vendor::Intel => Err("rankwise samples NVIDIA's and AMD's GPUs, not Intel's".to_owned()),
    }
}

pub(crate) const MIB: f64 = (1 << 20) as f64;

/// A sample in the making, which asks only for what is wanted and leaves out impossible values.
pub(crate) struct Asking<'a> {
    pub wanted: &'a Wanted,
    pub sample: Sample,
}

impl Asking<'_> {
    pub(crate) fn one(&mut self, quantity: Quantity, read: impl FnOnce() -> Option<f64>) {
        self.several([quantity], || Some([read()?]));
    }

    /// For quantities that one call gives. An earlier, better source is not asked over.
    pub(crate) fn several<const N: usize>(
        &mut self,
        quantities: [Quantity; N],
        read: impl FnOnce() -> Option<[f64; N]>,
    ) {
        let is_open = |quantity: &Quantity| {
            self.wanted.contains(quantity) && !self.sample.contains_key(quantity)
        };
        if quantities.iter().any(is_open) {
            let values = quantities.into_iter().zip(read().into_iter().flatten());
            let new: Vec<_> = values
                .filter(|(quantity, value)| is_open(quantity) && quantity.is_possible(*value))
                .collect();
            self.sample.extend(new);
        }
    }
}
