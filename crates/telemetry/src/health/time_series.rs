//! Applies the rules to a GPU of which only the ranges of its samples are known.

use rankwise_model::finding::{Finding, Subject};
use rankwise_model::telemetry::Quantity::{BusyPct, EccUncorrected, ThermalSlowdown};
use rankwise_model::telemetry::{GpuFacts, Sample, TimeSeries};

use super::{Health, Limits, Observation};

/// A shorter log may have missed the work by chance.
const MIN_SAMPLES_FOR_IDLE: u64 = 10;
/// The rules take this many observations for a lasting fault.
const REPLAYS: u32 = 3;

impl Health {
    /// Reports a GPU that was idle, throttled by heat or hit by uncorrected ECC errors. Ranges do not
    /// say which values occurred together or for how long, so the other rules cannot be applied.
    pub fn of_time_series(subject: Subject, series: &TimeSeries) -> Vec<Finding> {
        let mut start = Sample::new();
        let mut peak = Sample::new();
        if let Some(errors) = series.values.get(&EccUncorrected) {
            start.insert(EccUncorrected, errors.min);
            peak.insert(EccUncorrected, errors.max);
        }
        if let Some(utilization) = series.values.get(&BusyPct)
            && series.samples >= MIN_SAMPLES_FOR_IDLE
        {
            peak.insert(BusyPct, utilization.max);
        }
        if let Some(&share) = series.throttled_shares().get(&ThermalSlowdown) {
            peak.insert(ThermalSlowdown, share.ceil());
        }

        let mut health = Self::new(subject, GpuFacts::default(), Limits::default());
        let mut findings = health.observe(&Observation { sample: start, ..Observation::default() });
        let seconds = series.seconds / f64::from(REPLAYS);
        let peak = Observation { seconds, sample: peak, ..Observation::default() };
        for _ in 0..REPLAYS {
            findings.extend(health.observe(&peak));
        }
        findings.extend(health.conclude());
        findings
    }
}
