//! A run's results: one for each point and metric, over its repeats.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use itertools::Itertools;
use rankwise_model::bench::{Better, Measurement, WeakScaling, median};
use rankwise_model::job::State;
use rankwise_model::run::Run;
use serde::Serialize;

use super::comparison::Comparison;
use super::statistics::{Interval, interval};
use super::{MetricKey, MetricKind, MetricValue, Params, RunData, TaskData, TaskSummary};

/// What a median is taken over.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Basis {
    Repeats,
    Ranks,
    Passes,
}

#[derive(Debug, Clone, Serialize)]
pub struct Row {
    pub run: String,
    pub params: Params,
    /// `None` unless the run's tasks ran several versions of the code, which are never pooled.
    pub code_version: Option<u32>,
    pub ranks: Option<u32>,
    #[serde(flatten)]
    pub key: MetricKey,
    pub size: Option<String>,
    pub better: Option<Better>,
    /// `None` if a check failed.
    pub median: Option<f64>,
    pub basis: Basis,
    pub values: Vec<f64>,
    /// How many tasks had these parameters and this code, whatever became of them.
    pub repeats: usize,
    /// How many of them gave a value.
    pub repeats_with_value: usize,
    pub interval: Option<Interval>,
    /// Highest minus lowest, as a share of the median.
    pub spread: Option<f64>,
    pub share_of_limit: Option<f64>,
    pub in_cache: bool,
    /// The causes for which a GPU was throttled in any repeat.
    pub throttled: Vec<&'static str>,
    pub baseline: Option<Comparison>,
    /// Whether it is that of a typical rank, where each has its own.
    pub is_per_rank: bool,
    /// Whether the run is judged by it. Wall time is only where there is nothing better, and the
    /// parts of a step only explain the whole.
    #[serde(skip)]
    pub is_headline: bool,
    #[serde(skip)]
    pub(crate) kind: MetricKind,
    #[serde(skip)]
    pub weak_scaling: Option<WeakScaling>,
    /// The places of the trials that it comes from.
    #[serde(skip)]
    pub tasks: Vec<usize>,
}

type KeyAndSize<'a> = (&'a MetricKey, &'a Option<String>);

/// The trials that may be pooled, because they had the same parameters and ran the same code.
#[derive(Default)]
struct Repeats<'a> {
    tasks: usize,
    /// For each result and size, its values and the places of their trials.
    results: IndexMap<KeyAndSize<'a>, Vec<(usize, &'a MetricValue)>>,
}

/// Returns the rows of a run of `bench`, with the ranks' results pooled.
pub fn bench_rows(run: &Run) -> Vec<Row> {
    rows(&RunData {
        tasks: vec![TaskSummary::new(TaskData::of_benchmarks(run))],
        ..RunData::default()
    })
}

/// Returns the row of one measurement, pooled with no other.
pub fn measurement_row(measurement: &Measurement) -> Row {
    let mut data = TaskData::default();
    data.results.push(measurement.clone());
    rows(&RunData { tasks: vec![TaskSummary::new(data)], ..RunData::default() }).remove(0)
}

pub(super) fn rows(run_data: &RunData) -> Vec<Row> {
    let mut points = IndexMap::<_, BTreeMap<_, Repeats>>::new();
    for (place, trial) in run_data.tasks.iter().enumerate() {
        let repeats =
            points.entry(&trial.params).or_default().entry(trial.code_version).or_default();
        repeats.tasks += usize::from(trial.index.is_some());
        if trial.outcome.state == State::Succeeded {
            for value in &trial.values {
                repeats.results.entry((&value.key, &value.size)).or_default().push((place, value));
            }
        }
    }
    let mut rows = points
        .values()
        .flat_map(BTreeMap::values)
        .flat_map(|repeats| repeats.results.values().map(|own| row(run_data, own, repeats.tasks)))
        .collect_vec();
    if rows.iter().any(|row| row.is_headline && !row.key.is_wall_time()) {
        rows.iter_mut().for_each(|row| row.is_headline &= !row.key.is_wall_time());
    }
    rows
}

fn row(run_data: &RunData, repeats: &[(usize, &MetricValue)], tasks: usize) -> Row {
    let (place, first) = repeats[0];
    let medians: Option<Vec<_>> = repeats.iter().map(|(_, value)| value.median).collect();
    let median = medians.clone().and_then(median);
    let basis = if repeats.len() == 1 { first.basis() } else { Basis::Repeats };
    let values =
        if basis == Basis::Repeats { medians.unwrap_or_default() } else { first.parts.clone() };
    let range = values.iter().copied().minmax().into_option().filter(|_| values.len() > 1);
    let is_part = first.key.benchmark.is_some()
        && ["compute-", "exchange-"].iter().any(|part| first.key.metric.starts_with(part));
    Row {
        run: run_data.name.clone(),
        params: run_data.tasks[place].params.clone(),
        code_version: run_data.tasks[place].code_version,
        ranks: run_data.tasks[place].ranks,
        key: first.key.clone(),
        size: first.size.clone(),
        better: first.better,
        median,
        basis,
        interval: interval(&values).filter(|_| basis != Basis::Ranks),
        spread: range
            .zip(median)
            .map(|((low, high), median)| (high - low) / median.abs())
            .filter(|spread| spread.is_finite()),
        share_of_limit: median.zip(first.limit).map(|(median, limit)| median / limit),
        values,
        // Another tool's file has no tasks, and one launch may measure the same thing twice.
        repeats: tasks.max(repeats.len()),
        repeats_with_value: repeats.iter().filter(|(_, value)| value.median.is_some()).count(),
        in_cache: repeats.iter().any(|(_, value)| value.in_cache),
        throttled: repeats
            .iter()
            .flat_map(|(_, value)| &value.throttled)
            .copied()
            .unique()
            .collect(),
        kind: MetricKind::of(first),
        weak_scaling: first.weak_scaling,
        baseline: None,
        is_per_rank: first.is_of_ranks,
        is_headline: first.better.is_some() && !is_part,
        tasks: repeats.iter().map(|&(place, _)| place).collect(),
    }
}

impl Row {
    /// The trial that is nearest to the median.
    pub(super) fn typical_trial(&self) -> usize {
        let distance = |at: &usize| {
            self.values
                .get(*at)
                .zip(self.median)
                .map_or(0.0, |(value, median)| (value - median).abs())
        };
        self.tasks
            [(0..self.tasks.len()).min_by(|a, b| distance(a).total_cmp(&distance(b))).unwrap_or(0)]
    }
}
