//! What the units of a Hopper or newer GPU really did between two samples (GPM). Unlike a profiler,
//! it takes no lock.

use nvml_wrapper::enums::gpm::GpmMetricId as Metric;
use nvml_wrapper::gpm::gpm_metrics_get;
use nvml_wrapper::{Device, GpmSample};
use rankwise_model::telemetry::{Quantity, Sample};

use crate::sensor::MIB;

/// Each GPM metric, its quantity, and the factor that converts to the quantity's unit.
const METRICS: [(Metric, Quantity, f64); 9] = [
    (Metric::GraphicsUtil, Quantity::BusyPct, 1.0),
    (Metric::SmUtil, Quantity::SmActivePct, 1.0),
    (Metric::AnyTensorUtil, Quantity::TensorActivePct, 1.0),
    (Metric::Fp32Util, Quantity::Fp32ActivePct, 1.0),
    (Metric::Fp64Util, Quantity::Fp64ActivePct, 1.0),
    (Metric::IntegerUtil, Quantity::IntegerActivePct, 1.0),
    (Metric::DramBwUtil, Quantity::DramActivePct, 1.0),
    (Metric::PcieRxPerSec, Quantity::PcieRxMbPerS, MIB / 1e6),
    (Metric::PcieTxPerSec, Quantity::PcieTxMbPerS, MIB / 1e6),
];

pub(super) struct Activity {
    /// The GPU instance, under MIG.
    instance: Option<u32>,
    previous: Option<GpmSample<'static>>,
}

impl Activity {
    pub(super) fn start(card: &Device<'static>, instance: Option<u32>) -> Option<Self> {
        let activity = Self { instance, previous: None };
        (card.gpm_support().ok()? && activity.snapshot(card).is_some()).then_some(activity)
    }

    /// Returns the activity since the last call, which is empty the first time. The calls
    /// must be over 100 ms apart.
    pub(super) fn since_last(&mut self, card: &Device<'static>) -> Sample {
        let now = self.snapshot(card);
        let results = self.previous.as_ref().zip(now.as_ref()).and_then(|(before, now)| {
            gpm_metrics_get(card.nvml(), before, now, &METRICS.map(|metric| metric.0)).ok()
        });
        self.previous = now;
        let results = METRICS.iter().zip(results.into_iter().flatten());
        results
            .filter_map(|(&(_, quantity, factor), result)| {
                Some((quantity, factor * result.ok()?.value))
            })
            .collect()
    }

    fn snapshot(&self, card: &Device<'static>) -> Option<GpmSample<'static>> {
        self.instance
            .map_or_else(|| card.gpm_sample(), |instance| card.gpm_mig_sample(instance))
            .ok()
    }
}
