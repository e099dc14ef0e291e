//! Compares the rates of each part with its own rates in an earlier check.

use std::collections::HashMap;

use itertools::Itertools;
use rankwise_model::check::{CheckMetric, CheckMode, Part, PartKind};
use rankwise_model::finding::{Code, Entity, Finding, Severity};
use serde::Serialize;

use super::comparison::ComparisonOutcome;
use crate::acceptance::{Acceptance, NodeVerdict, PartVerdict};
use crate::format::{and_more_results, percent, rate};
use crate::statistics::shortfall;

/// A check has one value for each rate, which says nothing of the noise between runs. So the change
/// of a GPU's rate must be this large, as that of a benchmark without repeats must.
const MIN_CHANGE_OF_GPU: f64 = 0.2;
/// Other processes and other nodes share the CPU, the network and the storage with the check.
const MIN_CHANGE_OF_SHARED_PART: f64 = 0.4;

/// The properties that a rate must share with the one that it is compared with.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
struct Identity {
    host: String,
    mode: CheckMode,
    part: String,
    model: String,
    units: u32,
    metric: CheckMetric,
    /// The benchmark's own name for the rate, which tells its precision or its size.
    variant: String,
}

impl Identity {
    fn of(node: &NodeVerdict, part: &Part, metric: CheckMetric) -> Option<Self> {
        // A task's results are compared like those of any other job.
        let rating = part.ratings.get(&metric).filter(|_| part.kind != PartKind::Task)?;
        Some(Self {
            host: node.host.clone(),
            mode: node.mode(),
            part: part.name.clone(),
            model: part.model.clone(),
            units: part.units,
            metric,
            variant: rating.metric.clone(),
        })
    }
}

#[derive(Debug, Default)]
pub struct CheckBaseline {
    rates: HashMap<Identity, f64>,
    /// The latest value of each rate that the baseline also has.
    pub changes: Vec<RateChange>,
}

#[derive(Debug, Clone, Serialize)]
pub struct RateChange {
    pub host: String,
    pub part: String,
    pub metric: CheckMetric,
    pub value: f64,
    pub baseline: f64,
    /// The change, as a fraction of the baseline's value.
    pub change: f64,
    pub outcome: ComparisonOutcome,
}

impl RateChange {
    fn shortfall(&self) -> f64 {
        shortfall(self.value, self.baseline, self.metric.unit().better())
    }
}

impl CheckBaseline {
    pub(super) fn new(earlier: Acceptance, now: &Acceptance) -> Self {
        let rates = earlier.nodes.iter().flat_map(rates_of).filter_map(|(node, part, metric)| {
            Some((Identity::of(node, part, metric)?, part.ratings[&metric].value))
        });
        let mut baseline = Self { rates: rates.collect(), changes: Vec::new() };
        let latest_first = now.history_by_node().flat_map(|checks| checks.iter().rev());
        baseline.changes = latest_first
            .flat_map(|check| rates_of(&check.node))
            .filter_map(|(node, part, metric)| baseline.compare(node, part, metric))
            .unique_by(|change| (change.host.clone(), change.part.clone(), change.metric))
            .collect();
        baseline
    }

    /// Returns `None` unless the baseline has this rate of this part.
    pub fn compare(
        &self,
        node: &NodeVerdict,
        part: &Part,
        metric: CheckMetric,
    ) -> Option<RateChange> {
        if self.rates.is_empty() {
            return None;
        }
        let baseline = *self.rates.get(&Identity::of(node, part, metric)?)?;
        let value = part.ratings[&metric].value;
        let min_change = match part.kind {
            PartKind::Gpu | PartKind::Interconnect => MIN_CHANGE_OF_GPU,
            _ => MIN_CHANGE_OF_SHARED_PART,
        };
        // The smaller value is set against the larger, so that a time counts as its rate would.
        let difference = 1.0 - value.min(baseline) / value.max(baseline);
        let is_worse = metric.unit().better().best_first(value, baseline).is_gt();
        let outcome = match (difference > min_change, is_worse) {
            (true, true) => ComparisonOutcome::Regression,
            (true, false) => ComparisonOutcome::Improvement,
            (false, true) if difference > min_change / 2.0 => ComparisonOutcome::Inconclusive,
            (false, _) => ComparisonOutcome::WithinNoise,
        };
        (baseline > 0.0).then(|| RateChange {
            host: node.host.clone(),
            part: part.name.clone(),
            metric,
            value,
            baseline,
            change: value / baseline - 1.0,
            outcome,
        })
    }

    /// Returns one finding for each part with regressions, about the worst of them.
    pub(super) fn regressions(&self) -> Vec<Finding> {
        let worse = self.changes.iter().filter(|it| it.outcome == ComparisonOutcome::Regression);
        let worse = worse.collect_vec();
        let by_part = worse.chunk_by(|a, b| (&a.host, &a.part) == (&b.host, &b.part));
        by_part.filter_map(regression).collect()
    }
}

fn rates_of(node: &NodeVerdict) -> impl Iterator<Item = (&NodeVerdict, &Part, CheckMetric)> {
    node.parts.iter().flat_map(move |PartVerdict { part, .. }| {
        part.ratings.keys().map(move |&metric| (node, part, metric))
    })
}

fn regression(changes: &[&RateChange]) -> Option<Finding> {
    let worst = changes.iter().max_by(|a, b| a.shortfall().total_cmp(&b.shortfall()))?;
    let message = format!(
        "{} is {} worse than in the baseline, with {} {} against {}{}",
        worst.metric,
        percent(worst.shortfall()),
        rate(worst.value),
        worst.metric.unit(),
        rate(worst.baseline),
        and_more_results(changes.len() - 1)
    );
    let subject = [Entity::Host(worst.host.clone()), Entity::Part(worst.part.clone())];
    let advice = "Run the check again while nothing else uses the node. If the rate stays low, \
                  look at its cooling, and at the drivers and firmware that have changed.";
    Some(Finding::new(Severity::Error, Code::Regression, subject, message, advice))
}
