//! One launch in short: its values, and the circumstances in which it got them.

use std::fmt;
use std::path::PathBuf;

use indexmap::IndexMap;
use itertools::Itertools;
use rankwise_model::bench::{Better, HplResult, Measurement, Unit, WeakScaling, median};
use rankwise_model::check::NodeCheck;
use rankwise_model::finding::{Code, Finding, Severity};
use rankwise_model::job::{State, TaskOutcome};
use rankwise_model::telemetry::{Conditions, Quantity};
use serde::Serialize;

use super::factors::{Factor, Factors};
use super::rank_factors::RankFactors;
use super::{Basis, Configuration, TaskData};
use crate::format::rate;

const WALL_TIME: &str = "wall-time";
/// Starting a launcher varies by so many seconds.
const START_JITTER: f64 = 0.25;

/// A task's parameters and their values.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct Params(pub Vec<(String, String)>);

impl Params {
    pub fn get(&self, wanted: &str) -> Option<&str> {
        self.0.iter().find(|(name, _)| name == wanted).map(|(_, value)| &**value)
    }

    pub(super) fn sorted(&self) -> Self {
        Self(self.0.iter().cloned().sorted().collect())
    }

    pub(super) fn after(&self, name: String) -> String {
        if self.0.is_empty() { name } else { format!("{name} ({self})") }
    }

    pub(super) fn names(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|(name, _)| &**name)
    }
}

impl fmt::Display for Params {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.iter().map(|(name, value)| format!("{name}={value}")).format(" ").fmt(f)
    }
}

impl Serialize for Params {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|(name, value)| (name, value)))
    }
}

/// What makes values of different trials the same thing.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize)]
pub struct MetricKey {
    pub benchmark: Option<String>,
    pub metric: String,
    /// Only where one process measured several.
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

    pub(super) fn is_wall_time(&self) -> bool {
        self.benchmark.is_none() && self.metric == WALL_TIME
    }

    /// Whether it is a job's metric or a figure of another tool, which rankwise did not measure.
    pub(super) fn is_users_metric(&self) -> bool {
        self.benchmark.is_none() && !self.is_wall_time()
    }

    /// A difference of up to this much says nothing about the program.
    pub(super) fn jitter(&self) -> f64 {
        if self.is_wall_time() { START_JITTER } else { 0.0 }
    }

    pub fn amount(&self, value: f64) -> String {
        format!("{} {}", rate(value), self.unit).trim_end().to_owned()
    }
}

impl fmt::Display for MetricKey {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        [self.device.as_ref(), self.benchmark.as_ref(), Some(&self.metric)]
            .into_iter()
            .flatten()
            .format(" ")
            .fmt(f)
    }
}

#[derive(Debug, Clone, Default)]
pub struct MetricValue {
    pub key: MetricKey,
    pub size: Option<String>,
    pub better: Option<Better>,
    /// `None` for a time, and for a rate whose kind nobody has given.
    pub weak_scaling: Option<WeakScaling>,
    /// The regular expression by which a job's metric was read. Its words tell what was measured.
    pub pattern: Option<String>,
    /// `None` if it failed its check.
    pub median: Option<f64>,
    /// What it is the median of.
    pub parts: Vec<f64>,
    /// Whether the parts are those of ranks, and not passes.
    pub is_of_ranks: bool,
    pub limit: Option<f64>,
    /// The data stayed in the last-level cache, so the rate is not the memory's.
    pub in_cache: bool,
    /// The causes for which a GPU was throttled during the measurement.
    pub throttled: Vec<&'static str>,
}

impl MetricValue {
    pub fn wall_time(seconds: f64) -> Self {
        let key = MetricKey {
            metric: WALL_TIME.to_owned(),
            unit: "s".to_owned(),
            ..MetricKey::default()
        };
        Self { key, better: Some(Better::Lower), median: Some(seconds), ..Self::default() }
    }

    /// `None` if its residual was not checked.
    fn of_hpl(result: &HplResult) -> Option<Self> {
        let key = MetricKey {
            benchmark: Some("hpl".to_owned()),
            metric: result.metric().to_owned(),
            device: None,
            unit: Unit::GflopPerS.to_string(),
        };
        result.passed.map(|_| Self {
            key,
            size: Some(result.size()),
            better: Some(Better::Higher),
            weak_scaling: Some(WeakScaling::Linear),
            median: result.checked_rate(),
            ..Self::default()
        })
    }

    pub(super) fn basis(&self) -> Basis {
        match self.parts.len() {
            0 => Basis::Repeats,
            _ if self.is_of_ranks => Basis::Ranks,
            _ => Basis::Passes,
        }
    }

    fn of(key: MetricKey, results: Vec<&Measurement>) -> Self {
        let (first, all_right) = (results[0], results.iter().all(|result| result.verified));
        let best = best_of_each(results);
        let rates = best.iter().filter(|_| all_right).filter_map(|result| result.rate.as_ref());
        let is_of_ranks = first.rank.is_some();
        let better = first.unit.better();
        Self {
            key,
            size: Some(first.size.clone()),
            better: Some(better),
            // Every benchmark's rate counts bytes or operations, which add up over the ranks.
            weak_scaling: (better == Better::Higher).then_some(WeakScaling::Linear),
            pattern: None,
            median: median(rates.clone().map(|rate| rate.median)),
            parts: rates
                .flat_map(|rate| {
                    if is_of_ranks { std::slice::from_ref(&rate.median) } else { &rate.passes }
                })
                .copied()
                .collect(),
            is_of_ranks,
            limit: first.limit.filter(|_| best.iter().map(|result| result.limit).all_equal()),
            in_cache: best.iter().any(|result| result.in_cache),
            throttled: throttle_causes(best.iter().filter_map(|result| result.conditions.as_ref())),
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
    causes.filter(|&(cause, _)| has_throttled(cause)).map(|(_, words)| words).collect()
}

/// Of the methods or partners that each rank or device has tried.
pub(super) fn best_of_each(results: Vec<&Measurement>) -> Vec<&Measurement> {
    let mut best = IndexMap::new();
    for (result, rate) in
        results.into_iter().filter_map(|result| Some((result, result.rate.as_ref()?.median)))
    {
        let known =
            best.entry((&result.host, result.rank, result.device)).or_insert((result, rate));
        if result.unit.better().best_first(rate, known.1).is_lt() {
            *known = (result, rate);
        }
    }
    best.into_values().map(|(result, _)| result).collect()
}

#[derive(Debug)]
pub struct TaskSummary {
    pub index: Option<u32>,
    /// The number of the launch, if it is one of those in another tool's file.
    pub launch: Option<u32>,
    pub params: Params,
    /// Which version of the code it ran; `None` unless the tasks of its job ran several.
    pub code_version: Option<u32>,
    pub ranks: Option<u32>,
    /// Only the values of one that succeeded count.
    pub outcome: TaskOutcome,
    pub values: Vec<MetricValue>,
    pub findings: Vec<Finding>,
    pub node_checks: Vec<NodeCheck>,
    /// Where its evidence can be read again, if that is not kept.
    pub folder: Option<PathBuf>,
    pub data: Option<Box<TaskData>>,
    pub(super) factors: Factors,
}

impl TaskSummary {
    pub fn new(mut data: TaskData) -> Self {
        data.settle();
        let slow = super::slow_ranks(&data);
        data.findings
            .extend(slow.into_iter().chain(rankwise_formats::residual_findings(&data.hpl)));
        let of_one_process =
            data.results.iter().filter(|result| result.rank.or(result.ranks).is_none());
        let has_several = !of_one_process.map(|result| result.device).all_equal();
        let mut groups = IndexMap::<_, Vec<_>>::new();
        for result in &data.results {
            let key = MetricKey {
                device: has_several.then(|| result.device.to_string()),
                ..MetricKey::of(result)
            };
            groups.entry(key).or_default().push(result);
        }
        Self {
            index: None,
            launch: None,
            params: Params::default(),
            code_version: None,
            ranks: Some(data.ranks().count() as u32).filter(|&count| count > 0),
            outcome: State::Succeeded.into(),
            values: groups
                .into_iter()
                .map(|(key, results)| MetricValue::of(key, results))
                .chain(data.hpl.iter().filter_map(MetricValue::of_hpl))
                .collect(),
            node_checks: std::mem::take(&mut data.node_checks),
            factors: RankFactors::new(&data).overall(),
            findings: std::mem::take(&mut data.findings).into_iter().unique().collect(),
            folder: None,
            data: Some(data.into()),
        }
    }

    /// Adds what the record says of how it was launched.
    pub fn configure(&mut self, configuration: Configuration) {
        self.factors.configuration.include(configuration);
    }

    /// Notes the nodes of a task whose ranks recorded none, as when they were not watched.
    pub fn note_hosts(&mut self, hosts: &[String]) {
        if self.factors.hosts.is_empty() {
            self.factors.hosts.extend(hosts.iter().cloned());
            self.factors.note(Factor::Nodes, self.factors.hosts.len() as f64, None);
        }
    }

    pub fn name(&self) -> String {
        self.params.after(match (self.index, self.launch) {
            (Some(index), _) => format!("task {index}"),
            (None, Some(number)) => format!("launch {number}"),
            (None, None) => "the run".to_owned(),
        })
    }

    pub fn has_failed(&self) -> bool {
        self.outcome.state.is_final() && self.outcome.state != State::Succeeded
    }

    pub(super) fn failure(&self) -> Option<Finding> {
        let message = self.has_failed().then(|| self.outcome.to_string())?;
        let log = self
            .index
            .map(|task| format!(" rankwise status --task {task} --log shows why."))
            .unwrap_or_default();
        Some(Finding::new(
            Severity::Warning,
            Code::FailedTask,
            self.name(),
            message,
            format!("It counts in no result.{log}"),
        ))
    }
}
