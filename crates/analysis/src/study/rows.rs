//! A run's results: one row for each set of parameters and each metric, pooled over the repeats.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use itertools::Itertools;
use rankwise_model::bench::{Better, Measurement, Role, WeakScaling, median};
use rankwise_model::job::State;
use rankwise_model::run::Run;
use serde::Serialize;
use statrs::statistics::Statistics;

use super::comparison::{Comparison, Sample};
use super::metric_kind::MetricKind;
use super::run::RunData;
use crate::params::Params;
use crate::statistics::{Interval, standard_deviation};
use crate::task::{Basis, MetricKey, MetricValue, TaskData, TaskSummary};

/// One result of a run.
#[derive(Debug, Clone, Serialize)]
pub struct Row {
    pub run: String,
    pub params: Params,
    /// The version of the code, if the run's tasks ran several. Versions are never pooled.
    pub code_version: Option<u32>,
    pub ranks: Option<u32>,
    pub nodes: Option<u32>,
    pub gpus: Option<u32>,
    #[serde(flatten)]
    pub key: MetricKey,
    pub size: Option<String>,
    pub better: Option<Better>,
    /// The median of `values`, or `None` if a check failed.
    pub median: Option<f64>,
    pub basis: Basis,
    pub values: Vec<f64>,
    /// The number of tasks with these parameters and this code, however they ended.
    pub repeats: usize,
    pub repeats_with_value: usize,
    pub interval: Option<Interval>,
    #[serde(flatten)]
    pub pooled: Pooled,
    /// This and the efficiency are those of the row's point, if it is on a scaling curve.
    pub speedup: Option<f64>,
    pub efficiency: Option<f64>,
    /// The highest minus the lowest value, as a fraction of the median.
    pub spread: Option<f64>,
    pub share_of_limit: Option<f64>,
    pub in_cache: bool,
    /// The causes for which a GPU was throttled in any repeat.
    pub throttled: Vec<&'static str>,
    pub baseline: Option<Comparison>,
    /// Each rank measured its own value, and the median is that of a typical rank.
    pub is_per_rank: bool,
    /// The run is judged by this row. Wall time counts only if there is nothing better, and the
    /// parts of a step only explain the whole.
    #[serde(skip)]
    pub(super) is_headline: bool,
    #[serde(skip)]
    pub(super) role: Role,
    #[serde(skip)]
    pub(super) kind: MetricKind,
    #[serde(skip)]
    pub(super) weak_scaling: Option<WeakScaling>,
    /// The positions of the tasks that the row comes from.
    #[serde(skip)]
    pub(super) tasks: Vec<usize>,
}

/// The mean of a row's values. Rows that differ only in a seed share the mean over all their tasks.
#[derive(Debug, Clone, Copy, Serialize)]
pub struct Pooled {
    pub mean: Option<f64>,
    pub stdev: Option<f64>,
    /// The number of values behind the mean.
    pub mean_of: usize,
}

impl Pooled {
    pub fn of(values: &[f64]) -> Self {
        Self {
            mean: (!values.is_empty()).then(|| values.mean()),
            stdev: standard_deviation(values),
            mean_of: values.len(),
        }
    }
}

/// The tasks that may be pooled, because they had the same parameters and ran the same code.
#[derive(Default)]
struct Repeats<'a> {
    count: usize,
    by_key_and_size: IndexMap<(&'a MetricKey, &'a Option<String>), Vec<Repeat<'a>>>,
}

struct Repeat<'a> {
    /// The position of the task in its run.
    task: usize,
    value: &'a MetricValue,
}

/// Returns the rows of a run of `bench`, with the ranks' results pooled.
pub fn bench_rows(run: &Run) -> Vec<Row> {
    rows_of_task(TaskData::of_benchmarks(run))
}

/// Returns the row of one measurement, pooled with no other.
pub fn measurement_row(measurement: &Measurement) -> Row {
    rows_of_task(TaskData { results: vec![measurement.clone()], ..TaskData::default() }).remove(0)
}

fn rows_of_task(data: TaskData) -> Vec<Row> {
    rows(&RunData { tasks: vec![TaskSummary::new(data)], ..RunData::default() })
}

pub(super) fn rows(run: &RunData) -> Vec<Row> {
    let mut by_params = IndexMap::<_, BTreeMap<_, Repeats>>::new();
    for (position, task) in run.tasks.iter().enumerate() {
        let by_version = by_params.entry(&task.params).or_default();
        let repeats = by_version.entry(task.code_version).or_default();
        repeats.count += usize::from(task.index.is_some());
        if task.outcome.state == State::Succeeded {
            for value in &task.values {
                let values = repeats.by_key_and_size.entry((&value.key, &value.size)).or_default();
                values.push(Repeat { task: position, value });
            }
        }
    }
    let mut rows = Vec::new();
    for repeats in by_params.values().flat_map(BTreeMap::values) {
        rows.extend(repeats.by_key_and_size.values().map(|it| Row::new(run, it, repeats.count)));
    }
    if rows.iter().any(|row| row.is_headline && !row.key.is_wall_time()) {
        for row in rows.iter_mut().filter(|row| row.key.is_wall_time()) {
            row.is_headline = false;
        }
    }
    pool_seeds(&mut rows);
    rows
}

fn pool_seeds(rows: &mut [Row]) {
    let by_combination = rows.iter_mut().into_group_map_by(|row| {
        (row.params.without_seeds(), row.code_version, row.key.clone(), row.size.clone())
    });
    for seeds in by_combination.into_values().filter(|seeds| seeds.len() > 1) {
        let values = seeds.iter().flat_map(|row| match row.basis {
            Basis::Repeats => &row.values[..],
            Basis::Ranks | Basis::Passes => row.median.as_slice(),
        });
        let pooled = Pooled::of(&values.copied().collect_vec());
        for row in seeds {
            row.pooled = pooled;
        }
    }
}

impl Row {
    fn new(run: &RunData, repeats: &[Repeat], task_count: usize) -> Self {
        let first = repeats[0].value;
        let task = &run.tasks[repeats[0].task];
        let all = || repeats.iter().map(|repeat| repeat.value);
        // One failed check leaves the row without values.
        let medians: Vec<_> =
            all().map(|value| value.median).collect::<Option<_>>().unwrap_or_default();
        let median = median(medians.iter().copied());
        let basis = if repeats.len() == 1 { first.basis() } else { Basis::Repeats };
        let values = if basis == Basis::Repeats { medians } else { first.parts.clone() };
        let is_part_of_step = matches!(first.role, Role::Computation | Role::Exchange);
        Self {
            run: run.name.clone(),
            params: task.params.clone(),
            code_version: task.code_version,
            ranks: task.ranks,
            nodes: task.nodes,
            gpus: task.gpus,
            key: first.key.clone(),
            size: first.size.clone(),
            better: first.better,
            median,
            basis,
            interval: if basis == Basis::Ranks { None } else { Interval::of(&values) },
            pooled: Pooled::of(&values),
            speedup: None,
            efficiency: None,
            spread: median.and_then(|median| spread(&values, median)),
            share_of_limit: median.zip(first.limit).map(|(median, limit)| median / limit),
            values,
            // Another tool's file has no tasks, and one launch may measure the same thing twice.
            repeats: task_count.max(repeats.len()),
            repeats_with_value: all().filter(|value| value.median.is_some()).count(),
            in_cache: all().any(|value| value.in_cache),
            throttled: all().flat_map(|value| &value.throttled).copied().unique().collect(),
            baseline: None,
            is_per_rank: first.is_per_rank,
            is_headline: first.better.is_some() && !is_part_of_step,
            role: first.role,
            kind: MetricKind::of(first),
            weak_scaling: first.weak_scaling,
            tasks: repeats.iter().map(|repeat| repeat.task).collect(),
        }
    }

    pub(super) fn sample(&self) -> Option<Sample<'_>> {
        Some(Sample { median: self.median?, values: &self.values, basis: self.basis })
    }

    /// Returns the position of the task whose value is nearest to the median.
    pub(super) fn typical_task(&self) -> usize {
        let distances = self.values.iter().map(|value| (value - self.median.unwrap_or(0.0)).abs());
        let nearest = self.tasks.iter().zip(distances).min_by(|(_, a), (_, b)| a.total_cmp(b));
        nearest.map_or(self.tasks[0], |(&task, _)| task)
    }
}

fn spread(values: &[f64], median: f64) -> Option<f64> {
    let (low, high) = values.iter().minmax().into_option()?;
    let spread = (high - low) / median.abs();
    (values.len() > 1 && spread.is_finite()).then_some(spread)
}
