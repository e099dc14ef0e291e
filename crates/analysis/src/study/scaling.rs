//! Compares how results grow with the number of ranks, nodes or GPUs against ideal scaling.

use std::cmp::Reverse;
use std::collections::HashMap;

use indexmap::IndexMap;
use itertools::Itertools;
use rankwise_model::bench::{Better, Role, Scaling, WeakScaling};
use rankwise_model::counted;
use rankwise_model::finding::{Code, Finding, Severity};
use serde::Serialize;

use super::axis::ScalingAxis;
use super::reference::{Reference, Suspect};
use super::rows::Row;
use super::run::RunData;
use super::unjudged::{missing_direction, missing_weak_scaling, undirected_metrics};
use crate::format::{and_more_results, percent_rounded_down};
use crate::params::Params;
use crate::task::configuration::RANK_COUNT_KEYS;
use crate::task::{MetricKey, TaskSummary};

const POOR_EFFICIENCY: f64 = 0.7;

/// One metric over the number of ranks, nodes or GPUs.
#[derive(Debug, Serialize)]
pub struct ScalingCurve {
    pub run: String,
    pub scaling: Scaling,
    pub axis: ScalingAxis,
    /// The parameters that are the same along the whole curve.
    pub params: Params,
    pub code_version: Option<u32>,
    #[serde(flatten)]
    pub key: MetricKey,
    pub points: Vec<ScalingPoint>,
}

impl ScalingCurve {
    pub fn has_ideal(&self) -> bool {
        self.points.iter().all(|point| point.ideal.is_some())
    }
}

/// The result at one number of ranks. A rate that each rank measured for itself is summed over them.
#[derive(Debug, Serialize)]
pub struct ScalingPoint {
    /// Its place on the curve's axis.
    pub count: u32,
    pub ranks: u32,
    pub nodes: Option<u32>,
    pub gpus: Option<u32>,
    pub median: f64,
    pub low: f64,
    pub high: f64,
    /// The ideal value. It and the next two are `None` if the rate's kind of weak scaling is unknown.
    pub ideal: Option<f64>,
    /// The work done in a second, relative to the first point.
    pub speedup: Option<f64>,
    pub efficiency: Option<f64>,
    /// The confidence with which `low` and `high` enclose the true median.
    pub confidence: Option<f64>,
}

impl ScalingPoint {
    /// Computes the point of `row` on the curve that starts with `first`.
    fn new(scaling: Scaling, axis: ScalingAxis, first: &Row, row: &Row) -> Option<Self> {
        let is_rate = row.better == Some(Better::Higher);
        let over_all_ranks = |row: &Row, value: f64| {
            Some(if row.is_per_rank && is_rate { value * f64::from(row.ranks?) } else { value })
        };
        let base = over_all_ranks(first, first.median?)?;
        let median = over_all_ranks(row, row.median?)?;
        let growth = f64::from(axis.count(row)?) / f64::from(axis.count(first)?);
        let ideal = match (scaling, is_rate, row.weak_scaling) {
            (Scaling::Strong, false, _) => Some(base / growth),
            (Scaling::Strong, true, _) | (Scaling::Weak, true, Some(WeakScaling::Linear)) => {
                Some(base * growth)
            }
            (Scaling::Weak, false, _) | (Scaling::Weak, true, Some(WeakScaling::Flat)) => {
                Some(base)
            }
            (Scaling::Weak, true, None) => None,
        };
        let efficiency = ideal.map(|ideal| if is_rate { median / ideal } else { ideal / median });
        Some(Self {
            count: axis.count(row)?,
            ranks: row.ranks?,
            nodes: row.nodes,
            gpus: row.gpus,
            median,
            low: row.interval.and_then(|it| over_all_ranks(row, it.low)).unwrap_or(median),
            high: row.interval.and_then(|it| over_all_ranks(row, it.high)).unwrap_or(median),
            ideal,
            speedup: efficiency.map(|efficiency| efficiency * growth),
            efficiency,
            confidence: row.interval.map(|interval| interval.confidence),
        })
    }

    /// Returns the efficiency if it is poor.
    fn poor_efficiency(&self, key: &MetricKey) -> Option<f64> {
        let (ideal, efficiency) = self.ideal.zip(self.efficiency)?;
        let is_poor = efficiency < POOR_EFFICIENCY && (self.median - ideal).abs() > key.jitter();
        is_poor.then_some(efficiency)
    }
}

#[derive(Default)]
pub(super) struct ScalingStudy {
    pub curves: Vec<ScalingCurve>,
    pub suspects: Vec<Suspect>,
    /// The findings that ask for what the study needs to know about a metric.
    pub unjudged: Vec<Finding>,
    /// The position of each point's row, in the order of the curves and of their points.
    row_positions: Vec<usize>,
}

/// A point of a curve whose efficiency is poor.
struct PoorPoint<'a> {
    efficiency: f64,
    row: &'a Row,
    /// The point of its curve that has the fewest ranks.
    first: &'a Row,
}

impl ScalingStudy {
    /// Returns an empty study unless the run's job has `scaling`.
    pub(super) fn of(run: &RunData, rows: &[Row]) -> Self {
        let Some(scaling) = run.scaling else { return Self::default() };
        let swept_count = swept_count(&run.tasks);
        let swept_count = swept_count.as_deref();
        let tied = params_tied_to_ranks(&run.tasks, swept_count);
        let mut rows_by_curve = IndexMap::<_, Vec<&Row>>::new();
        for row in rows_that_scale(rows) {
            let mut params = row.params.clone();
            params.0.retain(|(name, _)| !tied.contains(&name.as_str()));
            rows_by_curve.entry((params, row.code_version, &row.key)).or_default().push(row);
        }
        let mut row_positions = Vec::new();
        let mut curves = Vec::new();
        let mut without_curve = Vec::new();
        let mut poor = IndexMap::<_, Vec<_>>::new();
        for ((params, code_version, key), on_curve) in rows_by_curve {
            let axis =
                run.scaling_axis.unwrap_or_else(|| ScalingAxis::of_sweep(swept_count, &on_curve));
            let on_curve = along(axis, on_curve);
            let Some(&first) = on_curve.first() else { continue };
            if on_curve.iter().map(|row| axis.count(row)).all_equal() {
                without_curve.push(first);
                continue;
            }
            let mut points = Vec::new();
            for row in on_curve {
                let Some(point) = ScalingPoint::new(scaling, axis, first, row) else { continue };
                if let Some(efficiency) = point.poor_efficiency(key) {
                    let poor_point = PoorPoint { efficiency, row, first };
                    poor.entry((&row.params, code_version)).or_default().push(poor_point);
                }
                points.push(point);
                row_positions.push(rows.element_offset(row).expect("it was taken from the rows"));
            }
            let run = run.name.clone();
            let key = key.clone();
            curves.push(ScalingCurve { run, scaling, axis, params, code_version, key, points });
        }
        let poor = poor.values().filter_map(|points| poor_scaling(run, scaling, points));
        Self {
            suspects: poor.chain(on_no_curve(&without_curve)).collect(),
            unjudged: unjudged(rows, &curves),
            curves,
            row_positions,
        }
    }

    /// Gives each of the study's `rows` the speed-up and the efficiency of its point.
    pub(super) fn annotate(&self, rows: &mut [Row]) {
        let points = self.curves.iter().flat_map(|curve| &curve.points);
        for (point, &position) in points.zip(&self.row_positions) {
            rows[position].speedup = point.speedup;
            rows[position].efficiency = point.efficiency;
        }
    }
}

/// Orders a curve's rows along its axis. Of those on the same number of nodes or GPUs, the one with
/// the most ranks stays, since the others have left a part of them idle.
fn along(axis: ScalingAxis, mut rows: Vec<&Row>) -> Vec<&Row> {
    rows.retain(|row| axis.count(row).is_some());
    rows.sort_by_key(|row| (axis.count(row), Reverse(row.ranks)));
    rows.dedup_by(|row, fuller| axis.count(row) == axis.count(fuller) && row.ranks < fuller.ranks);
    rows
}

/// Returns the results that more ranks should make faster. Without any, the wall time stands in.
fn rows_that_scale(rows: &[Row]) -> Vec<&Row> {
    let measured = rows.iter().filter(|row| row.median > Some(0.0) && row.ranks.is_some());
    let scales = |row: &Row| {
        // More ranks do not make a link faster.
        let is_link = matches!(row.role, Role::Network | Role::PeerCopy | Role::NodeAllReduce);
        row.is_headline && row.kind.may_be_speed() && !is_link
    };
    if rows.iter().any(scales) {
        measured.filter(|row| scales(row)).collect()
    } else {
        measured.filter(|row| row.key.is_wall_time()).collect()
    }
}

/// Returns the name of the parameter by which the job varies its size.
fn swept_count(tasks: &[TaskSummary]) -> Option<String> {
    let varying = Params::varying(tasks.iter().map(|task| &task.params));
    RANK_COUNT_KEYS
        .iter()
        .find_map(|key| varying.iter().find(|name| name.replace('_', "-") == *key))
        .cloned()
}

/// Returns the swept count, and the parameters that only follow the ranks, such as a mesh or a size.
fn params_tied_to_ranks<'a>(tasks: &'a [TaskSummary], swept_count: Option<&str>) -> Vec<&'a str> {
    let follows_ranks = |name: &str| {
        let mut value_by_ranks = HashMap::new();
        tasks.iter().all(|task| {
            let value = task.params.get(name);
            value_by_ranks.insert(task.ranks, value).is_none_or(|earlier| earlier == value)
        })
    };
    let names = tasks.iter().flat_map(|task| task.params.names()).unique();
    names.filter(|&name| swept_count == Some(name) || follows_ranks(name)).collect()
}

/// Makes one finding of all poor results with the same parameters.
fn poor_scaling(run: &RunData, scaling: Scaling, points: &[PoorPoint]) -> Option<Suspect> {
    let PoorPoint { efficiency, row, first } =
        points.iter().min_by(|a, b| a.efficiency.total_cmp(&b.efficiency))?;
    let symptom = format!(
        "{} has a {scaling}-scaling efficiency of {} against {}, below the limit of {:.0}%{}",
        row.key,
        percent_rounded_down(*efficiency),
        first.params,
        100.0 * POOR_EFFICIENCY,
        and_more_results(points.len() - 1)
    );
    let reference = Reference::of(first.tasks.iter().map(|&task| &run.tasks[task]));
    let task = row.typical_task();
    let differences = reference.compare(Code::PoorScaling, &run.tasks[task], &row.key);
    let subject = row.params.subject_of_results(row.code_version);
    Some(Suspect { task, finding: differences.finding(Severity::Warning, subject, &symptom) })
}

/// Reports the results that have no counterpart at another number of ranks.
fn on_no_curve(rows: &[&Row]) -> Option<Suspect> {
    let first = rows.first()?;
    let (shared, advice) = match first.code_version {
        Some(_) => ("parameters and code", "Run the study again with one version of the code."),
        None => (
            "parameters",
            "Give each number of ranks one case, and put the parameters that tell curves apart into [sweep].",
        ),
    };
    let mut message = format!(
        "this point has no efficiency, because no result with another number of ranks has the same other {shared}"
    );
    let others = rows.iter().unique_by(|row| &row.params).count() - 1;
    if others > 0 {
        message += &format!(". The same holds for {}", counted(others, "other point"));
    }
    let subject = first.params.subject_of_results(None);
    let finding = Finding::new(Severity::Warning, Code::Unsupported, subject, message, advice);
    Some(Suspect { task: first.tasks[0], finding })
}

fn unjudged(rows: &[Row], curves: &[ScalingCurve]) -> Vec<Finding> {
    let undirected = undirected_metrics(rows.iter().filter(|row| row.kind.may_be_speed()));
    let is_wall_time_used = curves.iter().any(|curve| curve.key.is_wall_time());
    let without_ideal = curves.iter().filter(|curve| !curve.has_ideal());
    let without_ideal = without_ideal.map(|curve| curve.key.metric.as_str()).unique().collect_vec();
    let direction = missing_direction(&undirected, "has no scaling curve", is_wall_time_used);
    direction.into_iter().chain(missing_weak_scaling(&without_ideal)).collect()
}
