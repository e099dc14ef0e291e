//! Plots the course of each metric while the tasks ran.

use std::collections::HashMap;

use indexmap::IndexMap;
use itertools::Itertools;
use rankwise_analysis::{Analysis, MetricKey, Params, Pooled, RunData, TaskSummary};
use rankwise_model::job::{Curve, State};

use super::{MetricFigures, label, title_in_run};
use crate::figure::{Axis, Figure, Point, Series, Style};

const MAX_METRICS: usize = 8;
/// This many combinations get a colour and an entry in the legend.
const MAX_NAMED: usize = 4;
const MAX_CURVES_PER_COMBINATION: usize = 5;
const MAX_BACKGROUND_CURVES: usize = 30;
const MAX_BACKGROUND_POINTS: usize = 60;

/// The tasks of one combination.
struct Group<'a> {
    label: String,
    tasks: Vec<&'a TaskSummary>,
}

pub(super) fn figures(analysis: &Analysis) -> Vec<MetricFigures> {
    let mut figures = Vec::new();
    for run in &analysis.runs {
        // A result that every rank prints is a flat curve, which shows nothing.
        let curves = run.tasks.iter().flat_map(|task| &task.curves);
        let changing = curves.filter(|(_, curve)| !curve.points.iter().map(|it| it.1).all_equal());
        let metrics = changing.map(|(metric, _)| metric);
        let groups = groups(analysis, run);
        for metric in metrics.unique().take(MAX_METRICS) {
            let figure = figure(analysis, run, metric, &groups);
            figures.push(MetricFigures { metric: metric.clone(), figures: Vec::from_iter(figure) });
        }
    }
    figures
}

/// Groups the tasks that have curves by their combination, with the best first.
fn groups<'a>(analysis: &Analysis, run: &'a RunData) -> Vec<Group<'a>> {
    let mut tasks = IndexMap::<_, Vec<_>>::new();
    for task in run.tasks.iter().filter(|task| !task.curves.is_empty()) {
        tasks.entry((task.params.without_seeds(), task.code_version)).or_default().push(task);
    }
    let sweep = analysis.sweep_of(run).filter(|sweep| sweep.best.is_some());
    let ranked = sweep.iter().flat_map(|sweep| &sweep.rankings[0].combinations);
    let places: HashMap<_, _> =
        ranked.map(|it| (it.params.clone(), it.code_version)).zip(0..).collect();
    tasks.sort_by_cached_key(|combination, _| places.get(combination).unwrap_or(&usize::MAX));
    let varying = Params::varying(tasks.keys().map(|(params, _)| params));
    let groups = tasks.iter().map(|((params, code_version), tasks)| Group {
        label: label(&analysis.masker.params(&params.only(&varying)), *code_version),
        tasks: tasks.clone(),
    });
    groups.collect()
}

fn curve_of<'a>(curves: &'a [(String, Curve)], metric: &str) -> Option<&'a Curve> {
    curves.iter().find(|(name, _)| name == metric).map(|(_, curve)| curve)
}

fn figure(analysis: &Analysis, run: &RunData, metric: &str, groups: &[Group]) -> Option<Figure> {
    let groups = groups.iter().map(|group| (group, group.curves(metric).collect_vec()));
    let groups = groups.filter(|(_, curves)| !curves.is_empty()).collect_vec();
    let (named, others) = groups.split_at(groups.len().min(MAX_NAMED));
    let step = named.first()?.1[0].axis.as_deref();

    let baseline = analysis.baseline.as_ref().and_then(|it| curve_of(&it.metric_curves, metric));
    let mut bands = Vec::new();
    let mut lines = Vec::new();
    for (number, (group, curves)) in named.iter().enumerate() {
        // A task that did not succeed counts in no mean.
        let has_succeeded = group.tasks.iter().all(|task| task.outcome.state == State::Succeeded);
        let line = if has_succeeded && let Some((mean, outline)) = mean_and_band(curves) {
            bands.push(Series::lines(Style::Band(Some(number)), [outline]));
            Series::lines(Style::Measured(number), [mean])
        } else {
            let curves = curves.iter().take(MAX_CURVES_PER_COMBINATION);
            Series::lines(Style::Measured(number), curves.map(|curve| curve.points.clone()))
        };
        lines.push(line.named(group.legend().or(baseline.map(|_| "this run".to_owned()))));
    }
    let baseline = baseline.map(|curve| curve.points.clone());
    lines.push(
        Series::lines(Style::Baseline(7), baseline).named("one task of the baseline".to_owned()),
    );

    // The named curves set the range of the values, so that one that has diverged cannot flatten them.
    let values = lines.iter().flat_map(Series::points).map(|(_, value)| value);
    let band_top = bands.iter().flat_map(Series::points).map(|(_, value)| value).reduce(f64::max);
    let y = Axis::of_results(&key_of(run, metric).with_unit(), values.chain(band_top));
    let note = if bands.is_empty() {
        "Each line is one task."
    } else {
        "A line with a band is the mean of a combination's tasks, ± one standard deviation."
    };
    let series = lines.into_iter().chain(bands).chain([background(others)]).collect_vec();
    let (first, last) =
        series.iter().flat_map(Series::points).map(|(x, _)| x).minmax().into_option()?;
    let x = Axis::linear(step.unwrap_or("values printed"), first, last).between(first, last);
    let title =
        format!("{metric} {}", step.map_or("during the run".into(), |it| format!("by {it}")));
    let title = title_in_run(title, &run.name, analysis);
    Some(Figure { name: format!("{metric} curve"), title, x, y, series, note: note.to_owned() })
}

impl<'a> Group<'a> {
    fn curves(&self, metric: &str) -> impl Iterator<Item = &'a Curve> {
        self.tasks.iter().filter_map(move |task| curve_of(&task.curves, metric))
    }

    /// Names the combination, and says so if the curves are those of tasks that gave no result.
    fn legend(&self) -> Option<String> {
        let states = self.tasks.iter().map(|task| task.outcome.state);
        let unfinished =
            states.filter(|&state| state != State::Succeeded).sorted().dedup_with_count();
        let remarks = unfinished.map(|(count, state)| format!("{count} {state}")).join(", ");
        match (self.label.is_empty(), remarks.is_empty()) {
            (true, true) => None,
            (false, false) => Some(format!("{} ({remarks})", self.label)),
            _ => Some(format!("{}{remarks}", self.label)),
        }
    }
}

/// Returns the mean of several curves and the outline of its band, if they have their points at the same steps.
fn mean_and_band(curves: &[&Curve]) -> Option<(Vec<Point>, Vec<Point>)> {
    let steps = |curve: &&Curve| curve.points.iter().map(|&(step, _)| step).collect_vec();
    let steps = curves.iter().map(steps).all_equal_value().ok()?;
    let mut means = Vec::new();
    let mut upper = Vec::new();
    let mut lower = Vec::new();
    for (position, step) in steps.into_iter().enumerate() {
        let pooled = Pooled::of(&curves.iter().map(|curve| curve.points[position].1).collect_vec());
        let (mean, stdev) = pooled.mean.zip(pooled.stdev)?;
        means.push((step, mean));
        upper.push((step, mean + stdev));
        lower.push((step, mean - stdev));
    }
    upper.extend(lower.into_iter().rev());
    Some((means, upper))
}

/// Draws one task of each further combination, or of an even choice of them, as a faint line.
fn background(groups: &[(&Group, Vec<&Curve>)]) -> Series {
    let chosen = groups.iter().step_by(groups.len().div_ceil(MAX_BACKGROUND_CURVES).max(1));
    let lines = chosen.map(|(_, curves)| {
        let points = &curves[0].points;
        let stride = points.len().div_ceil(MAX_BACKGROUND_POINTS).max(1);
        points.iter().step_by(stride).chain(points.last()).copied().collect()
    });
    let lines = lines.collect_vec();
    let share = [lines.len(), groups.len()].into_iter().dedup().join(" of ");
    Series::lines(Style::Background, lines).named(format!("the others ({share})"))
}

fn key_of(run: &RunData, metric: &str) -> MetricKey {
    let mut keys = run.tasks.iter().flat_map(|task| &task.values).map(|value| &value.key);
    let known = keys.find(|key| key.metric == metric).cloned();
    known.unwrap_or_else(|| MetricKey { metric: metric.to_owned(), ..MetricKey::default() })
}
