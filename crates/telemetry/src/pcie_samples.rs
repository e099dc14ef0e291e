//! Sums up the states in which a GPU's PCIe link was seen. Nothing here does I/O.

use std::collections::BTreeMap;

use rankwise_model::check::PcieState;
use rankwise_model::hardware::PcieLink;
use rankwise_model::telemetry::Quantity::{LinkGeneration, LinkWidth};
use rankwise_model::telemetry::{GpuFacts, Sample};

use crate::health::{Limits, is_under_load};

/// The utilization lags behind the link, so a sample or two can show an idle link under load.
const MIN_SAMPLES_UNDER_LOAD: u32 = 3;
/// A sample that follows another this closely only repeats it.
const MIN_SECONDS_APART: f64 = 0.1;

#[derive(Default)]
pub(crate) struct PcieSamples {
    best: Option<PcieLink>,
    /// The number of samples under load in which the link had each state.
    under_load: BTreeMap<PcieLink, u32>,
    is_last_under_load: bool,
}

impl PcieSamples {
    /// Adds a sample that was taken `seconds` after the one before.
    pub(crate) fn add(&mut self, sample: &Sample, seconds: f64) {
        let value = |quantity| sample.get(&quantity).copied();
        let Some(seen) = link(value(LinkGeneration), value(LinkWidth)) else { return };
        self.best = self.best.max(Some(seen));
        self.is_last_under_load = is_under_load(sample);
        if self.is_last_under_load && (self.under_load.is_empty() || seconds >= MIN_SECONDS_APART) {
            *self.under_load.entry(seen).or_default() += 1;
        }
    }

    /// Returns whether a busy GPU has a low generation, which a few more samples would confirm or clear.
    pub(crate) fn is_undecided(&self, state: PcieState) -> bool {
        self.is_last_under_load
            && !state.was_under_load
            && state.seen.generation < state.capability.generation
    }

    /// Returns the link's state. `host` is the best link that the host's ports allow, if they are visible.
    pub(crate) fn state(
        &self,
        facts: &GpuFacts,
        host: Option<PcieLink>,
        limits: &Limits,
    ) -> Option<PcieState> {
        let card = link(facts.link_generation, facts.link_width)?;
        let hardware = host.map_or(card, |host| card.limited_by(host));
        let was_under_load = self.under_load.values().sum::<u32>() >= MIN_SAMPLES_UNDER_LOAD;
        let most_common = self.under_load.iter().max_by_key(|&(_, samples)| samples);
        let seen = if was_under_load { *most_common?.0 } else { self.best? };
        let capability = PcieLink {
            generation: limits.link_generation.map_or(hardware.generation, |it| it as u32),
            width: limits.link_width.map_or(hardware.width, |it| it as u32),
        };
        let misses_users_limit = limits.link_generation > Some(seen.generation.into())
            || limits.link_width > Some(seen.width.into());
        let is_capability_confirmed = host.is_some() || misses_users_limit;
        Some(PcieState { seen, was_under_load, capability, is_capability_confirmed })
    }
}

/// A driver that does not know the link answers 0.
fn link(generation: Option<f64>, width: Option<f64>) -> Option<PcieLink> {
    let link = PcieLink { generation: generation? as u32, width: width? as u32 };
    (link.generation > 0 && link.width > 0).then_some(link)
}
