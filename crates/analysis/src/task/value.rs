//! The value that one task has for one metric.

use std::fmt;

use indexmap::IndexMap;
use itertools::Itertools;
use rankwise_jobs::{Job, Metric};
use rankwise_model::bench::{Better, HplResult, Measurement, Role, Unit, WeakScaling, median};
use rankwise_model::telemetry::{Conditions, Quantity};
use serde::Serialize;

use crate::format::rate;
use crate::statistics::Peers;

const WALL_TIME: &str = "wall-time";
/// The time that a launcher needs to start varies by this many seconds.
const STARTUP_JITTER: f64 = 0.25;

/// The identity of a metric across tasks and runs.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize)]
pub struct MetricKey {
    pub benchmark: Option<String>,
    pub metric: String,
    /// The device, if one process measured several.
    pub device: Option<String>,
    pub unit: String,
}

impl MetricKey {
    pub(super) fn of(result: &Measurement) -> Self {
        Self {
            benchmark: Some(result.benchmark.clone()),
            metric: result.metric.clone(),
            device: None,
            unit: result.unit.to_string(),
        }
    }

    pub fn is_wall_time(&self) -> bool {
        self.benchmark.is_none() && self.metric == WALL_TIME
    }

    /// Checks that this is a job's metric or another tool's figure, which rankwise did not measure.
    pub(crate) fn is_user_metric(&self) -> bool {
        self.benchmark.is_none() && !self.is_wall_time()
    }

    /// Returns the largest difference in this metric that says nothing about the program.
    pub(crate) fn jitter(&self) -> f64 {
        if self.is_wall_time() { STARTUP_JITTER } else { 0.0 }
    }

    /// Names the metric for a column or an axis, as in "throughput (tokens/s)".
    pub fn with_unit(&self) -> String {
        if self.unit.is_empty() { self.to_string() } else { format!("{self} ({})", self.unit) }
    }

    /// Writes a value of this metric with its unit.
    pub fn amount(&self, value: f64) -> String {
        format!("{} {}", rate(value), self.unit).trim_end().to_owned()
    }

    /// Says how far a value of this metric is behind its peers.
    pub(crate) fn describe_outlier(&self, value: f64, peers: &Peers) -> String {
        format!(
            "{self} is {}, {:.0}% worse than the others' median of {}",
            self.amount(value),
            100.0 * peers.shortfall(value),
            rate(peers.median)
        )
    }
}

impl fmt::Display for MetricKey {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.device.iter().chain(&self.benchmark).chain([&self.metric]).format(" ").fmt(f)
    }
}

/// The kind of values that a median is taken over.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Basis {
    #[default]
    Repeats,
    Ranks,
    Passes,
}

#[derive(Debug, Clone, Default)]
pub struct MetricValue {
    pub key: MetricKey,
    pub role: Role,
    pub size: Option<String>,
    pub better: Option<Better>,
    /// The kind of weak scaling. A time has none, and neither has a rate whose kind nobody gave.
    pub weak_scaling: Option<WeakScaling>,
    /// The regular expression that read a job's metric. Its literal text tells what was measured.
    pub pattern: Option<String>,
    /// The value itself, or `None` if the output failed its check.
    pub median: Option<f64>,
    /// The values behind the median: one for each rank if `is_per_rank`, and else one for each pass.
    pub parts: Vec<f64>,
    pub is_per_rank: bool,
    pub limit: Option<f64>,
    /// The data stayed in the last-level cache, so the rate is not the memory's.
    pub in_cache: bool,
    /// The causes for which a GPU was throttled during the measurement.
    pub throttled: Vec<&'static str>,
}

impl MetricValue {
    pub(crate) fn wall_time(seconds: f64) -> Self {
        let key = MetricKey { metric: WALL_TIME.into(), unit: "s".into(), ..MetricKey::default() };
        Self { key, better: Some(Better::Lower), median: Some(seconds), ..Self::default() }
    }

    /// Describes the `values` that a task of `job` has for its metrics.
    pub(crate) fn of_metrics(job: &Job, values: &[(String, f64)]) -> impl Iterator<Item = Self> {
        values.iter().filter_map(|(name, value)| {
            let metric = job.metrics.get(name)?;
            let unit = metric.unit.clone().unwrap_or_default();
            Some(Self {
                key: MetricKey { metric: name.clone(), unit, ..MetricKey::default() },
                better: Self::direction_of(metric),
                weak_scaling: metric.weak_scaling,
                pattern: metric.pattern().map(str::to_owned),
                median: Some(*value),
                ..Self::default()
            })
        })
    }

    pub fn direction_of(metric: &Metric) -> Option<Better> {
        // Only a rate has a kind of weak scaling.
        metric.better.or(metric.weak_scaling.and(Some(Better::Higher)))
    }

    /// Returns `None` for a result whose residual was not checked.
    pub(super) fn of_hpl(result: &HplResult) -> Option<Self> {
        result.passed?;
        let key = MetricKey {
            benchmark: Some("hpl".to_owned()),
            metric: result.metric().to_owned(),
            device: None,
            unit: Unit::GflopPerS.to_string(),
        };
        Some(Self {
            key,
            role: Role::Hpl,
            size: Some(result.size()),
            better: Some(Better::Higher),
            weak_scaling: Some(WeakScaling::Linear),
            median: result.checked_rate(),
            ..Self::default()
        })
    }

    /// Returns one value for each metric of a task's benchmarks, with the ranks' results pooled.
    pub(super) fn of_benchmarks(results: &[Measurement]) -> Vec<Self> {
        let without_ranks = results.iter().filter(|result| result.rank.or(result.ranks).is_none());
        let has_several_devices = !without_ranks.map(|result| result.device).all_equal();
        let mut by_key = IndexMap::<_, Vec<_>>::new();
        for result in results {
            let device = has_several_devices.then(|| result.device.to_string());
            by_key.entry(MetricKey { device, ..MetricKey::of(result) }).or_default().push(result);
        }
        by_key.into_iter().map(|(key, results)| Self::pooled(key, &results)).collect()
    }

    fn pooled(key: MetricKey, results: &[&Measurement]) -> Self {
        let first = results[0];
        let better = first.unit.better();
        let is_per_rank = first.rank.is_some();
        let best = best_per_rank(results);
        let mut rates = Vec::new();
        if results.iter().all(|result| result.verified) {
            rates.extend(best.iter().filter_map(|result| result.rate.as_ref()));
        }
        let medians = rates.iter().map(|rate| rate.median);
        let passes = rates.iter().flat_map(|rate| &rate.passes).copied();
        let has_one_limit = best.iter().map(|result| result.limit).all_equal();
        Self {
            key,
            role: first.role,
            size: Some(first.size.clone()),
            better: Some(better),
            // Every benchmark's rate counts bytes or operations, which add up over the ranks.
            weak_scaling: (better == Better::Higher).then_some(WeakScaling::Linear),
            pattern: None,
            median: median(medians.clone()),
            parts: if is_per_rank { medians.collect() } else { passes.collect() },
            is_per_rank,
            limit: if has_one_limit { first.limit } else { None },
            in_cache: best.iter().any(|result| result.in_cache),
            throttled: throttle_causes(best.iter().filter_map(|result| result.conditions.as_ref())),
        }
    }

    pub(crate) fn basis(&self) -> Basis {
        if self.parts.is_empty() {
            Basis::Repeats
        } else if self.is_per_rank {
            Basis::Ranks
        } else {
            Basis::Passes
        }
    }
}

/// Names each cause that throttled the GPU during any of these measurements.
fn throttle_causes<'a>(
    measurements: impl IntoIterator<Item = &'a Conditions> + Clone,
) -> Vec<&'static str> {
    let has_throttled = |cause| {
        measurements.clone().into_iter().any(|during| during.throttled.get(&cause) > Some(&0.0))
    };
    let causes = Quantity::THROTTLE_CAUSES.into_iter();
    causes.filter(|&(cause, _)| has_throttled(cause)).map(|(_, name)| name).collect()
}

/// Keeps the best result of each rank or device, which may have tried several methods or partners.
/// Results without a rate are dropped.
pub(super) fn best_per_rank<'a>(results: &[&'a Measurement]) -> Vec<&'a Measurement> {
    let mut best = IndexMap::new();
    for &result in results {
        let Some(rate) = &result.rate else { continue };
        let entry = best.entry((&result.host, result.rank, result.device));
        let (best_result, best_rate) = entry.or_insert((result, rate.median));
        if result.unit.better().best_first(rate.median, *best_rate).is_lt() {
            *best_result = result;
            *best_rate = rate.median;
        }
    }
    best.into_values().map(|(result, _)| result).collect()
}
