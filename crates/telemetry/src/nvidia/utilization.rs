//! A GPU's utilization over the whole interval between two samples.
//!
//! NVML's utilization rate covers only the driver's last sample period, which can be a sixth of a
//! second. One reading a second then misses most of a program whose work comes in bursts.

use nvml_wrapper::Device;
use nvml_wrapper::enum_wrappers::device::Sampling;

use super::library::value_as_f64;

#[derive(Default)]
pub(super) struct Utilization {
    /// The timestamp of the newest period that was read. NVML does not say which clock it uses.
    last_seen: Option<u64>,
}

impl Utilization {
    /// Returns the mean utilization, in percent, of the periods that have ended since the last call.
    pub(super) fn since_last(&mut self, device: &Device) -> Option<f64> {
        let periods = device.samples(Sampling::GpuUtilization, self.last_seen).ok()?;
        let newest = periods.iter().map(|period| period.timestamp).max()?;
        // The first call gets the periods from before the command started.
        self.last_seen.replace(newest)?;
        let sum: f64 = periods.iter().map(|period| value_as_f64(&period.value)).sum();
        Some(sum / periods.len() as f64)
    }
}
