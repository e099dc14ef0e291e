//! One launch in short: its values, and the circumstances in which it got them.

use std::fmt;
use std::path::PathBuf;

use indexmap::IndexMap;
use itertools::Itertools;
use rankwise_model::bench::{Better, HplResult, Measurement, Unit, WeakScaling, median};
use rankwise_model::check::NodeCheck;
use rankwise_model::finding::{Code, Finding, Severity};
use rankwise_model::job::{State, TaskOutcome};
use serde::Serialize;

use super::circumstances::{Aspect, Circumstances};
use super::seats::Seats;
use super::{Basis, Configuration, TaskData};
use crate::results::throttle_causes;
use crate::table::rate;

const WALL_TIME: &str = "wall-time";
/// Starting a launcher varies by so many seconds.
const START_JITTER: f64 = 0.25;

/// A task's parameters and their values.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct Point(pub Vec<(String, String)>);

impl Point {
    pub(crate) fn get(&self, wanted: &str) -> Option<&str> {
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

impl fmt::Display for Point {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.iter().map(|(name, value)| format!("{name}={value}")).format(" ").fmt(f)
    }
}

impl Serialize for Point {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|(name, value)| (name, value)))
    }
}

/// What makes values of different trials the same thing.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize)]
pub struct Key {
    pub benchmark: Option<String>,
    pub metric: String,
    /// Only where one process measured several.
    pub device: Option<String>,
    pub unit: String,
}

impl Key {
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

    pub(crate) fn amount(&self, value: f64) -> String {
        format!("{} {}", rate(value), self.unit).trim_end().to_owned()
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        [self.device.as_ref(), self.benchmark.as_ref(), Some(&self.metric)]
            .into_iter()
            .flatten()
            .format(" ")
            .fmt(f)
    }
}

#[derive(Debug, Clone, Default)]
pub struct Value {
    pub key: Key,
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

impl Value {
    pub fn wall_time(seconds: f64) -> Self {
        let key = Key { metric: WALL_TIME.to_owned(), unit: "s".to_owned(), ..Key::default() };
        Self { key, better: Some(Better::Lower), median: Some(seconds), ..Self::default() }
    }

    /// `None` if its residual was not checked.
    fn of_hpl(result: &HplResult) -> Option<Self> {
        let key = Key {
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

    fn of(key: Key, results: Vec<&Measurement>) -> Self {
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
pub struct Trial {
    pub task: Option<u32>,
    /// For one that is no task.
    pub title: String,
    pub point: Point,
    /// Which version of the code it ran; `None` unless the tasks of its job ran several.
    pub code_version: Option<u32>,
    pub ranks: Option<u32>,
    /// Only the values of one that succeeded count.
    pub verdict: TaskOutcome,
    pub values: Vec<Value>,
    pub findings: Vec<Finding>,
    pub checkups: Vec<NodeCheck>,
    /// Where its evidence can be read again, if that is not kept.
    pub folder: Option<PathBuf>,
    pub evidence: Option<Box<TaskData>>,
    pub(super) circumstances: Circumstances,
}

impl Trial {
    pub fn new(mut evidence: TaskData) -> Self {
        evidence.settle();
        let slow = evidence.slow_ranks();
        evidence.findings.extend(slow.into_iter().chain(HplResult::findings(&evidence.hpl)));
        let of_one_process =
            evidence.results.iter().filter(|result| result.rank.or(result.ranks).is_none());
        let has_several = !of_one_process.map(|result| result.device).all_equal();
        let mut groups = IndexMap::<_, Vec<_>>::new();
        for result in &evidence.results {
            let key =
                Key { device: has_several.then(|| result.device.to_string()), ..Key::of(result) };
            groups.entry(key).or_default().push(result);
        }
        Self {
            task: None,
            title: "the run".to_owned(),
            point: Point::default(),
            code_version: None,
            ranks: Some(evidence.ranks().count() as u32).filter(|&count| count > 0),
            verdict: State::Succeeded.into(),
            values: groups
                .into_iter()
                .map(|(key, results)| Value::of(key, results))
                .chain(evidence.hpl.iter().filter_map(Value::of_hpl))
                .collect(),
            checkups: std::mem::take(&mut evidence.checkups),
            circumstances: Seats::new(&evidence).overall(),
            findings: std::mem::take(&mut evidence.findings).into_iter().unique().collect(),
            folder: None,
            evidence: Some(evidence.into()),
        }
    }

    /// Adds what the record says of how it was launched.
    pub fn configure(&mut self, configuration: Configuration) {
        self.circumstances.configuration.include(configuration);
    }

    /// Notes the nodes of a task whose ranks recorded none, as when they were not watched.
    pub fn note_hosts(&mut self, hosts: &[String]) {
        if self.circumstances.hosts.is_empty() {
            self.circumstances.hosts.extend(hosts.iter().cloned());
            self.circumstances.note(Aspect::Nodes, self.circumstances.hosts.len() as f64, None);
        }
    }

    pub(crate) fn name(&self) -> String {
        self.point.after(self.task.map_or(self.title.clone(), |task| format!("task {task}")))
    }

    pub(crate) fn has_failed(&self) -> bool {
        self.verdict.state.is_final() && self.verdict.state != State::Succeeded
    }

    pub(super) fn failure(&self) -> Option<Finding> {
        let TaskOutcome { state, reason, .. } =
            Some(&self.verdict).filter(|_| self.has_failed())?;
        let message =
            reason.as_ref().map_or(state.to_string(), |reason| format!("{state}: {reason}"));
        let log = self
            .task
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
