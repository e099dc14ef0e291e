//! Tells a GPU that works from one whose kernel only waits. Both are at 100% utilization.

use rankwise_model::telemetry::Quantity::*;
use rankwise_model::telemetry::{GpuActivity, GpuFacts, Sample};

/// One warp that computes on one of a large GPU's multiprocessors gives several times this.
const MIN_ARITHMETIC_PCT: f64 = 0.005;
const MIN_SM_ACTIVE_PCT: f64 = 0.01;
const MAX_SPINNING_POWER: f64 = 0.4;

/// Returns `None` if the driver does not tell enough.
pub fn gpu_activity(sample: &Sample, facts: &GpuFacts) -> Option<GpuActivity> {
    let value = |quantity| sample.get(&quantity).copied();
    let busy = value(BusyPct)?;
    if busy < 1.0 && value(SmActivePct) < Some(MIN_SM_ACTIVE_PCT) {
        return Some(GpuActivity::Idle);
    }
    let units = [TensorActivePct, Fp32ActivePct, Fp64ActivePct];
    if busy < 99.0 || units.into_iter().any(|unit| value(unit) >= Some(MIN_ARITHMETIC_PCT)) {
        return Some(GpuActivity::Working);
    }
    let traffic = value(DramActivePct).or(value(MemoryBusyPct))?;
    let spins = traffic < 1.0 && value(PowerW)? < MAX_SPINNING_POWER * facts.power_limit_w?;
    Some(if spins { GpuActivity::Spinning } else { GpuActivity::Working })
}
