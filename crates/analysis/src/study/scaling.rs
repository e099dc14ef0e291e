//! How results grow with the ranks, against the ideal.

use std::collections::HashMap;

use indexmap::IndexMap;
use itertools::Itertools;
use rankwise_model::bench::{Better, Scaling, WeakScaling};
use rankwise_model::finding::{Code, Finding, Severity};
use serde::Serialize;

use super::causes::Reference;
use super::unjudged::{self, undirected_metrics};
use super::{
    Basis, MetricKey, Params, Row, RunData, Suspicion, TaskSummary, about_results, and_more,
};
use crate::format::first_few;

const POOR_EFFICIENCY: f64 = 0.7;
/// The first of these that a job sweeps is what it scales.
const COUNTS: [&str; 4] = ["ranks", "nodes", "ranks-per-node", "gpus-per-node"];

#[derive(Debug, Serialize)]
pub struct ScalingCurve {
    pub run: String,
    pub scaling: Scaling,
    /// Those that are the same all along it.
    pub params: Params,
    pub code_version: Option<u32>,
    #[serde(flatten)]
    pub key: MetricKey,
    pub points: Vec<ScalingPoint>,
}

#[derive(Debug, Serialize)]
pub struct ScalingPoint {
    pub ranks: u32,
    /// A rate that each rank measured for itself is summed over the ranks.
    pub median: f64,
    pub low: f64,
    pub high: f64,
    /// This and the next two are `None` for a rate whose kind of weak scaling is not known.
    pub ideal: Option<f64>,
    /// Of the work done in a second, over that of the first point.
    pub speedup: Option<f64>,
    pub efficiency: Option<f64>,
}

impl ScalingPoint {
    /// Returns the efficiency if it is poor.
    fn poor_efficiency(&self, key: &MetricKey) -> Option<f64> {
        let (ideal, efficiency) = self.ideal.zip(self.efficiency)?;
        let is_poor = efficiency < POOR_EFFICIENCY && (self.median - ideal).abs() > key.jitter();
        is_poor.then_some(efficiency)
    }
}

#[derive(Default)]
pub(super) struct Study {
    pub curves: Vec<ScalingCurve>,
    pub suspicions: Vec<Suspicion>,
    /// These ask for what the study needs to know about a metric.
    pub questions: Vec<Finding>,
}

/// A point of a curve whose efficiency is poor.
struct PoorPoint<'a> {
    efficiency: f64,
    row: &'a Row,
    /// The point of its curve that has the fewest ranks.
    first: &'a Row,
}

pub(super) fn study(run_data: &RunData, rows: &[Row]) -> Study {
    let Some(scaling) = run_data.scaling else { return Study::default() };
    let tied = tied_to_ranks(&run_data.tasks);
    let mut series = IndexMap::<_, Vec<&Row>>::new();
    for row in rows_that_scale(rows) {
        let rest = row.params.0.iter().filter(|(name, _)| !tied.contains(&&**name));
        let params = Params(rest.cloned().collect());
        series.entry((params, row.code_version, &row.key)).or_default().push(row);
    }
    let mut curves = Vec::new();
    let mut alone = Vec::new();
    let mut poor = IndexMap::<_, Vec<_>>::new();
    for ((params, code_version, key), mut rows) in series {
        rows.sort_by_key(|row| row.ranks);
        let first = rows[0];
        let points = rows.iter().filter_map(|row| step(scaling, first, row)).collect_vec();
        for (point, &row) in points.iter().zip(&rows) {
            if let Some(efficiency) = point.poor_efficiency(key) {
                let point = PoorPoint { efficiency, row, first };
                poor.entry((&row.params, code_version)).or_default().push(point);
            }
        }
        if points.iter().map(|point| point.ranks).all_equal() {
            alone.push(first);
        } else {
            let run = run_data.name.clone();
            curves.push(ScalingCurve {
                run,
                scaling,
                params,
                code_version,
                key: key.clone(),
                points,
            });
        }
    }
    let poor = poor.values().filter_map(|own| poor_scaling(run_data, scaling, own));
    let questions = [unknown_directions(rows, &curves), unknown_kinds(&curves)];
    Study {
        suspicions: poor.chain(off_every_curve(&alone)).collect(),
        questions: questions.into_iter().flatten().collect(),
        curves,
    }
}

/// Returns the results that more ranks should make faster. Without any, the wall time stands in.
fn rows_that_scale(rows: &[Row]) -> Vec<&Row> {
    let measured = || rows.iter().filter(|row| row.median > Some(0.0) && row.ranks.is_some());
    // More ranks do not make a link faster.
    let is_link = |row: &Row| matches!(row.key.benchmark.as_deref(), Some("network" | "peer"));
    let scales = |row: &&Row| row.is_headline && row.kind.may_be_speed() && !is_link(row);
    if rows.iter().any(|row| scales(&row)) {
        measured().filter(scales).collect()
    } else {
        measured().filter(|row| row.key.is_wall_time()).collect()
    }
}

/// Makes one finding of all poor results of a point.
fn poor_scaling(run_data: &RunData, scaling: Scaling, results: &[PoorPoint]) -> Option<Suspicion> {
    let PoorPoint { efficiency, row, first } =
        results.iter().min_by(|a, b| a.efficiency.total_cmp(&b.efficiency))?;
    let seen = format!(
        "{} has a {scaling}-scaling efficiency of {:.0}% against {}{}",
        row.key,
        100.0 * efficiency,
        first.params,
        and_more(results.len())
    );
    let reference = Reference::of(first.tasks.iter().map(|&trial| &run_data.tasks[trial]));
    let trial = row.typical_trial();
    let differences = reference.compare(Code::PoorScaling, &run_data.tasks[trial], &row.key);
    let subject = about_results(&row.params, row.code_version);
    Some((differences.finding(Severity::Warning, subject, &seen), trial))
}

fn unknown_directions(rows: &[Row], curves: &[ScalingCurve]) -> Option<Finding> {
    let metrics = undirected_metrics(rows.iter().filter(|row| row.kind.may_be_speed()));
    let is_wall_time_used = curves.iter().any(|curve| curve.key.is_wall_time());
    unjudged::finding(&metrics, "has no scaling curve", is_wall_time_used)
}

fn unknown_kinds(curves: &[ScalingCurve]) -> Option<Finding> {
    let open = curves.iter().filter(|curve| !curve.has_ideal());
    let metrics = open.map(|curve| &curve.key.metric).unique().collect_vec();
    let example = metrics.first()?;
    Some(Finding::new(
        Severity::Warning,
        Code::UnjudgedMetric,
        first_few(&metrics),
        "there is no efficiency, because it is not known whether perfect weak scaling makes \
         this rate grow with the ranks, like GFLOP/s, or stay flat, like timesteps/s",
        format!(
            "Give rankwise report --weak-scaling {example}=linear or --weak-scaling {example}=flat, \
             or set the metric's weak-scaling in the job file."
        ),
    ))
}

impl ScalingCurve {
    pub fn has_ideal(&self) -> bool {
        self.points.iter().all(|point| point.ideal.is_some())
    }
}

/// Whether a resource or a parameter sets the number of ranks.
pub(super) fn is_count(name: &str) -> bool {
    COUNTS.contains(&name.replace('_', "-").as_str())
}

/// The count that is swept, and the parameters that only follow it, such as a mesh or a size.
fn tied_to_ranks(tasks: &[TaskSummary]) -> Vec<&str> {
    let names = tasks.iter().flat_map(|trial| trial.params.names()).unique().collect_vec();
    let varies = |name: &str| !tasks.iter().map(|trial| trial.params.get(name)).all_equal();
    let swept = |count: &&str| {
        names.iter().copied().find(|name| name.replace('_', "-") == *count && varies(name))
    };
    let count = COUNTS.iter().find_map(swept);
    let follows = |name: &str| {
        let mut seen = HashMap::new();
        tasks.iter().all(|trial| {
            *seen.entry(trial.ranks).or_insert(trial.params.get(name)) == trial.params.get(name)
        })
    };
    names.iter().copied().filter(|&name| Some(name) == count || follows(name)).collect()
}

fn off_every_curve(rows: &[&Row]) -> Option<Suspicion> {
    let (first, count) = (rows.first()?, rows.iter().unique_by(|row| &row.params).count());
    let subject = first.params.after(format!("{count} of the points"));
    let (shared, advice) = match first.code_version {
        Some(_) => {
            ("other parameters and code", "Run the study again with one version of the code.")
        }
        None => (
            "other parameters",
            "Give each number of ranks one case, and put what tells the curves apart into [sweep].",
        ),
    };
    let message = format!(
        "no result with another number of ranks has the same {shared}, so there is no efficiency"
    );
    Some((
        Finding::new(Severity::Warning, Code::Unsupported, subject, message, advice),
        first.tasks[0],
    ))
}

fn step(scaling: Scaling, first: &Row, row: &Row) -> Option<ScalingPoint> {
    let is_rate = row.better == Some(Better::Higher);
    let together = |row: &Row, value: f64| {
        Some(value * if row.is_per_rank && is_rate { row.ranks?.into() } else { 1.0 })
    };
    let (base, median) = (together(first, first.median?)?, together(row, row.median?)?);
    let growth = f64::from(row.ranks?) / f64::from(first.ranks?);
    let ideal = match (scaling, is_rate, row.weak_scaling) {
        (Scaling::Strong, false, _) => Some(base / growth),
        (Scaling::Strong, true, _) | (Scaling::Weak, true, Some(WeakScaling::Linear)) => {
            Some(base * growth)
        }
        (Scaling::Weak, false, _) | (Scaling::Weak, true, Some(WeakScaling::Flat)) => Some(base),
        (Scaling::Weak, true, None) => None,
    };
    let efficiency = ideal.map(|ideal| if is_rate { median / ideal } else { ideal / median });
    let ends = row
        .interval
        .filter(|_| row.basis != Basis::Ranks)
        .map_or([row.median?; 2], |interval| [interval.low, interval.high]);
    Some(ScalingPoint {
        ranks: row.ranks?,
        median,
        low: together(row, ends[0])?,
        high: together(row, ends[1])?,
        ideal,
        speedup: efficiency.map(|efficiency| efficiency * growth),
        efficiency,
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::study::rows;
    use crate::{MetricValue, TaskData};

    #[test]
    fn a_slower_start_is_no_poor_scaling_of_wall_time() {
        let findings = |on_two_ranks: f64| {
            let tasks = [(1, 0.01), (2, on_two_ranks)].map(|(ranks, time)| TaskSummary {
                params: Params(vec![("ranks".to_owned(), ranks.to_string())]),
                ranks: Some(ranks),
                values: vec![MetricValue::wall_time(time)],
                ..TaskSummary::new(TaskData::default())
            });
            let scaling = Some(Scaling::Weak);
            let run_data = RunData { tasks: tasks.into(), scaling, ..RunData::default() };
            let found = study(&run_data, &rows(&run_data)).suspicions;
            found.iter().map(|(finding, _)| finding.code).collect_vec()
        };
        assert_eq!(findings(0.2), []);
        assert_eq!(findings(0.3), [Code::PoorScaling]);
    }
}
