//! The things that could make a rank or a trial slow, each as a number.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use rankwise_model::bench::median;
use rankwise_model::finding::Code;
use rankwise_model::telemetry::Quantity::{
    self, BusyPct, ClockMhz, LinkWidth, ThermalSlowdown, ThermalViolation,
};
use rankwise_model::telemetry::{Conditions, GpuSummary};

use super::Configuration;

/// In the order in which they are told: causes, then what may be only their effects.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Factor {
    /// The share of the time.
    Throttled(Quantity),
    Lanes,
    /// How many other ranks may run on a core of this one.
    SharedCores,
    /// The share of the time.
    CoreWait,
    /// How many other ranks or processes use its GPU.
    SharedGpu,
    RemoteCores,
    RemoteMemory,
    Cores,
    Warned(Code),
    /// The share of a step.
    Communication,
    ClockMhz,
    BusyCores,
    GpuBusyPct,
    Nodes,
}

impl Factor {
    /// Such an aspect is unknown where it is absent; the others are 0.
    fn is_worse_if_low(self) -> bool {
        matches!(
            self,
            Self::Lanes | Self::Cores | Self::ClockMhz | Self::BusyCores | Self::GpuBusyPct
        )
    }

    /// Whether a difference in it may follow from another, as idle cores follow from a `sleep`.
    pub(super) fn may_be_effect(self) -> bool {
        self >= Self::Communication
    }

    /// `None` for a finding that says what is measured here anyway, or nothing about speed.
    pub(super) fn of(code: Code) -> Option<Self> {
        use Code::*;
        match code {
            SharedCore => Some(Self::SharedCores),
            SharedGpu | ForeignProcess => Some(Self::SharedGpu),
            RemoteGpu => Some(Self::RemoteCores),
            RemoteMemory => Some(Self::RemoteMemory),
            IdleGpu | NoGpu | RemoteNic | Unbound | ThreadsExceedCores | IsolatedGpus
            | TooFewCores | StarvedGpu | StalledGpu | SlowLink | EccErrors | XidError
            | MemoryNearlyFull | SlowRank => Some(Self::Warned(code)),
            _ => None,
        }
    }
}

#[derive(Debug, Clone, PartialEq)]
pub(super) struct Level {
    pub value: f64,
    /// Who is worst off, among several.
    pub who: Option<String>,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub(super) struct Factors {
    pub levels: BTreeMap<Factor, Level>,
    pub hosts: BTreeSet<String>,
    pub models: BTreeSet<String>,
    pub configuration: Configuration,
}

impl Factors {
    pub(super) fn value(&self, factor: Factor) -> Option<f64> {
        let absent = (!factor.is_worse_if_low()).then_some(0.0);
        self.levels.get(&factor).map(|level| level.value).or(absent)
    }

    /// Keeps the worst.
    pub(super) fn note(
        &mut self,
        factor: Factor,
        value: impl Into<Option<f64>>,
        who: Option<&str>,
    ) {
        let Some(value) = value.into().filter(|&value| value > 0.0 || factor.is_worse_if_low())
        else {
            return;
        };
        let is_worse = |known: &Level| {
            if factor.is_worse_if_low() { value < known.value } else { value > known.value }
        };
        if self.levels.get(&factor).is_none_or(is_worse) {
            self.levels.insert(factor, Level { value, who: who.map(str::to_owned) });
        }
    }

    pub(super) fn include(&mut self, part: &Self, who: Option<&str>) {
        part.levels.iter().for_each(|(&factor, level)| self.note(factor, level.value, who));
    }

    pub(super) fn note_conditions(&mut self, during: &Conditions, who: Option<&str>) {
        during
            .throttled
            .iter()
            .for_each(|(&cause, &share)| self.note(Factor::Throttled(cause), share, who));
        self.note(Factor::Lanes, during.link_width, who);
        self.note(Factor::ClockMhz, during.clock_mhz, who);
    }

    /// The highest clock and width, since an idle GPU lowers them.
    pub(super) fn note_gpu(&mut self, GpuSummary { course, .. }: &GpuSummary, who: Option<&str>) {
        let value = |quantity| course.values.get(&quantity);
        let causes = Quantity::THROTTLE_CAUSES.map(|(cause, _)| (cause, cause));
        for (cause, sampled) in causes.into_iter().chain([(ThermalSlowdown, ThermalViolation)]) {
            self.note(
                Factor::Throttled(cause),
                value(sampled).map(|share| share.mean.min(1.0)),
                who,
            );
        }
        self.note(Factor::Lanes, value(LinkWidth).map(|width| width.max), who);
        self.note(Factor::ClockMhz, value(ClockMhz).map(|clock| clock.max), who);
        self.note(Factor::GpuBusyPct, value(BusyPct).map(|busy| busy.mean), who);
    }

    /// The median of each.
    pub(super) fn usual<'a>(all: impl IntoIterator<Item = &'a Self>) -> Self {
        let all = all.into_iter().collect_vec();
        let level = |factor: Factor| {
            let values = all.iter().filter_map(|one| one.value(factor));
            Some((factor, Level { value: median(values)?, who: None }))
        };
        let all_factors: BTreeSet<_> =
            all.iter().flat_map(|one| one.levels.keys().copied()).collect();
        Self {
            levels: all_factors.into_iter().filter_map(level).collect(),
            hosts: all.iter().flat_map(|one| &one.hosts).unique().cloned().collect(),
            models: all.iter().flat_map(|one| &one.models).unique().cloned().collect(),
            configuration: Configuration::usual(all.iter().map(|one| &one.configuration)),
        }
    }
}
