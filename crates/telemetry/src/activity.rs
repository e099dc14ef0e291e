//! Tells a GPU that works from one whose kernel only waits. Both are at 100% utilization.

use rankwise_model::telemetry::Quantity::*;
use rankwise_model::telemetry::{GpuActivity, GpuFacts, Sample};

const MIN_SPINNING_BUSY_PCT: f64 = 95.0;
const MAX_SPINNING_TRAFFIC_PCT: f64 = 1.0;
const MAX_SPINNING_POWER: f64 = 0.4;
/// One warp that computes on an H100 gives ten times this.
const MIN_FLOATING_POINT_PCT: f64 = 0.005;
/// On the multiprocessors that it runs on, one warp that computes keeps the integer units 11% busy. A
/// whole grid that polls a flag keeps them under 1% busy.
const MIN_INTEGER_SHARE: f64 = 0.03;

/// Returns `None` if the driver does not tell enough. NCCL's kernels count as they poll, so integer
/// arithmetic is work only unless the GPU `may_run_nccl`.
pub fn gpu_activity(
    sample: &Sample,
    facts: &GpuFacts,
    may_run_nccl: impl FnOnce() -> bool,
) -> Option<GpuActivity> {
    let value = |quantity| sample.get(&quantity).copied();
    let busy = value(BusyPct)?;
    // From Hopper on, these are not rounded, and show even one tiny kernel.
    if busy == 0.0 && value(SmActivePct).is_none_or(|active| active == 0.0) {
        return Some(GpuActivity::Idle);
    }
    let units = [TensorActivePct, Fp32ActivePct, Fp64ActivePct];
    if busy < MIN_SPINNING_BUSY_PCT
        || units.into_iter().any(|it| value(it) >= Some(MIN_FLOATING_POINT_PCT))
    {
        return Some(GpuActivity::Working);
    }
    let traffic = value(DramActivePct).or(value(MemoryBusyPct))?;
    let power = value(PowerW)? / facts.power_limit_w?;
    let integer_share =
        value(IntegerActivePct).zip(value(SmActivePct)).map(|(units, sms)| units / sms);
    let works = traffic >= MAX_SPINNING_TRAFFIC_PCT
        || power >= MAX_SPINNING_POWER
        || integer_share >= Some(MIN_INTEGER_SHARE) && !may_run_nccl();
    Some(if works { GpuActivity::Working } else { GpuActivity::Spinning })
}

#[cfg(test)]
mod tests {
    use GpuActivity::*;

    use super::*;

    #[test]
    fn kernels_that_draw_the_same_power_are_told_apart_as_measured_on_an_h100() {
        let facts = GpuFacts { power_limit_w: Some(700.0), ..GpuFacts::default() };
        for (kernel, busy, sms, f64_units, integer_units, may_run_nccl, expected) in [
            ("none", 0.0, 0.0, 0.0, 0.0, false, Idle),
            ("one thread polls", 99.4, 0.756, 0.0, 0.001, false, Spinning),
            ("a grid polls", 99.4, 100.0, 0.0, 0.654, false, Spinning),
            ("one warp computes in f64", 99.4, 0.757, 0.047, 0.0, true, Working),
            ("one warp hashes", 99.4, 0.757, 0.0, 0.084, false, Working),
            ("the same, if it may be NCCL", 99.4, 0.757, 0.0, 0.084, true, Spinning),
        ] {
            let sample = Sample::from([
                (BusyPct, busy),
                (SmActivePct, sms),
                (Fp64ActivePct, f64_units),
                (IntegerActivePct, integer_units),
                (DramActivePct, 0.001),
                (PowerW, 124.0),
            ]);
            assert_eq!(gpu_activity(&sample, &facts, || may_run_nccl), Some(expected), "{kernel}");
        }
    }
}
