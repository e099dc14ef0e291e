//! Plots each metric of a scaling study: its values, its speed-up and its efficiency.

use indexmap::IndexMap;
use itertools::Itertools;
use rankwise_analysis::format::percent;
use rankwise_analysis::{Analysis, ScalingAxis, ScalingCurve, ScalingPoint};
use rankwise_model::bench::Scaling;

use super::{MAX_FIGURES, MetricFigures, label};
use crate::figure::{Axis, COLOURS, Figure, Mark, Series, Style};
use crate::results::confidence_percent;

/// The curves that share a figure. They have the same metric, kind of scaling and axis.
struct Group<'a> {
    curves: &'a [&'a ScalingCurve],
    analysis: &'a Analysis,
}

pub(super) fn figures(analysis: &Analysis) -> Vec<MetricFigures> {
    let mut groups = IndexMap::<_, Vec<_>>::new();
    for curve in &analysis.curves {
        groups.entry((&curve.key, curve.scaling.to_string(), curve.axis)).or_default().push(curve);
    }
    let chunks = groups.values().flat_map(|curves| curves.chunks(COLOURS.len()));
    let figures_of = |curves| {
        let group = Group { curves, analysis };
        let figures = [Some(group.values()), group.speedup(), group.efficiency()];
        let metric = group.curves[0].key.to_string();
        MetricFigures { metric, figures: figures.into_iter().flatten().collect() }
    };
    chunks.take(MAX_FIGURES).map(figures_of).collect()
}

impl Group<'_> {
    fn values(&self) -> Figure {
        let ScalingCurve { key, scaling, .. } = self.curves[0];
        let mut series = self.series(|point| Some(point.median), true);
        series.push(self.ideal(|_, point| point.ideal));
        let note = match self.points().filter_map(|point| point.confidence).reduce(f64::min) {
            Some(confidence) => format!(
                "Points are medians. Bars hold the true median with at least {}% confidence.",
                confidence_percent(confidence)
            ),
            None => "Each point is one task.".to_owned(),
        };
        let y = self.y_axis(&key.with_unit(), &series);
        self.figure("scaling", format!("{key}, {scaling} scaling"), y, series, note)
    }

    /// Returns `None` under weak scaling, which is shown by its efficiency.
    fn speedup(&self) -> Option<Figure> {
        let ScalingCurve { key, scaling: Scaling::Strong, .. } = self.curves[0] else {
            return None;
        };
        let mut series = self.series(|point| point.speedup, false);
        series.push(self.ideal(|first, it| Some(f64::from(it.count) / f64::from(first.count))));
        let y = self.y_axis("speed-up", &series);
        let last =
            self.at_last_point(|point| Some(format!("The speed-up is {:.2}", point.speedup?)));
        Some(self.figure(
            "speedup",
            format!("{key}, speed-up"),
            y,
            series,
            last + &self.reference(),
        ))
    }

    /// Returns `None` if no curve has an ideal.
    fn efficiency(&self) -> Option<Figure> {
        let highest = self.points().filter_map(efficiency_pct).reduce(f64::max)?;
        let mut series = self.series(efficiency_pct, false);
        series.push(self.ideal(|_, _| Some(100.0)));
        let y = Axis::from_zero("parallel efficiency (%)", highest.max(100.0));
        let title = format!("{}, efficiency", self.curves[0].key);
        let last =
            self.at_last_point(|it| Some(format!("The efficiency is {}", percent(it.efficiency?))));
        Some(self.figure("efficiency", title, y, series, last + &self.reference()))
    }

    fn figure(
        &self,
        kind: &str,
        title: String,
        y: Axis,
        series: Vec<Series>,
        note: String,
    ) -> Figure {
        let name = format!("{} {kind}", self.curves[0].key);
        let note = note + &self.ranks_per_unit().unwrap_or_default();
        Figure { name, title, x: self.x_axis(), y, series, note }
    }

    /// Says how many ranks each node or GPU had, if that is the same for all points.
    fn ranks_per_unit(&self) -> Option<String> {
        let axis = self.curves[0].axis;
        let shares =
            self.points().map(|it| it.ranks.is_multiple_of(it.count).then(|| it.ranks / it.count));
        let ranks = shares.dedup().exactly_one().ok()??;
        (axis != ScalingAxis::Ranks)
            .then(|| format!(" Each {} had {}.", axis.noun(), ScalingAxis::Ranks.amount(ranks)))
    }

    /// Gives the speed-up or the efficiency at the end of the curve, if there is only one.
    fn at_last_point(&self, describe: fn(&ScalingPoint) -> Option<String>) -> String {
        let [curve] = self.curves else { return String::new() };
        let sentence =
            |last| Some(format!("{} on {}. ", describe(last)?, curve.axis.amount(last.count)));
        curve.points.last().and_then(sentence).unwrap_or_default()
    }

    /// Says what a speed-up and an efficiency are relative to.
    fn reference(&self) -> String {
        let whose = if self.all_curves().count() > 1 { "each curve's own" } else { "the" };
        match self.all_curves().map(|curve| curve.points[0].count).all_equal_value() {
            Ok(count) => {
                format!(
                    "Values are relative to {whose} result on {}.",
                    self.curves[0].axis.amount(count)
                )
            }
            Err(_) => "Values are relative to the first point of each curve.".to_owned(),
        }
    }

    fn x_axis(&self) -> Axis {
        Axis::of_counts(&self.curves[0].axis.title(), self.points().map(|point| point.count))
    }

    fn y_axis(&self, title: &str, series: &[Series]) -> Axis {
        let heights = series.iter().flat_map(Series::points).map(|(_, y)| y);
        let (min, max) = heights.minmax().into_option().unwrap_or_default();
        if self.x_axis().is_logarithmic() && min > 0.0 && max > 8.0 * min && max.is_finite() {
            Axis::logarithmic(title, min, max)
        } else {
            Axis::from_zero(title, max)
        }
    }

    /// Draws each curve and its baseline as marks on a line, whose heights `height` gives.
    fn series(
        &self,
        height: fn(&ScalingPoint) -> Option<f64>,
        with_intervals: bool,
    ) -> Vec<Series> {
        let draw = |style, curve: &ScalingCurve| {
            let marks = curve.points.iter().filter_map(|point| {
                let x = f64::from(point.count);
                let has_interval = with_intervals && point.confidence.is_some();
                Some(Mark {
                    at: (x, height(point)?),
                    interval: has_interval.then_some([(x, point.low), (x, point.high)]),
                    tooltip: tooltip(curve, point),
                })
            });
            Series::marks(style, marks).joined()
        };
        let mut baselines = Vec::new();
        let mut measured = Vec::new();
        for (number, curve) in self.curves.iter().enumerate() {
            measured.push(draw(Style::Measured(number), curve).named(self.legend(curve)));
            if let Some(old) = self.baseline_of(curve) {
                let legend = baselines.is_empty().then(|| "baseline".to_owned());
                baselines.push(draw(Style::Baseline(number), old).named(legend));
            }
        }
        measured.into_iter().chain(baselines).collect()
    }

    /// Draws each curve's ideal. `height` gets the curve's first point and the present one.
    fn ideal(&self, height: fn(&ScalingPoint, &ScalingPoint) -> Option<f64>) -> Series {
        let lines = self.curves.iter().filter(|curve| curve.has_ideal()).map(|curve| {
            let points = curve.points.iter();
            points.filter_map(|it| Some((it.count.into(), height(&curve.points[0], it)?))).collect()
        });
        Series::lines(Style::Ideal, lines.dedup()).named("ideal".to_owned())
    }

    fn legend(&self, curve: &ScalingCurve) -> String {
        let name = label(&self.analysis.masker.params(&curve.params), curve.code_version);
        if !self.curves.iter().map(|curve| &curve.run).all_equal() {
            format!("{} {name}", curve.run)
        } else if name.is_empty() {
            "measured".to_owned()
        } else {
            name
        }
    }

    /// Returns the baseline's curve, from its latest code if it has several versions.
    fn baseline_of(&self, curve: &ScalingCurve) -> Option<&ScalingCurve> {
        let matching = self.analysis.baseline.as_ref()?.curves.iter().filter(|old| {
            (&old.key, old.scaling, old.axis) == (&curve.key, curve.scaling, curve.axis)
                && old.params.sorted() == curve.params.sorted()
        });
        matching.max_by_key(|old| old.code_version)
    }

    fn all_curves(&self) -> impl Iterator<Item = &ScalingCurve> {
        self.curves.iter().flat_map(|&curve| [Some(curve), self.baseline_of(curve)]).flatten()
    }

    fn points(&self) -> impl Iterator<Item = &ScalingPoint> {
        self.all_curves().flat_map(|curve| &curve.points)
    }
}

fn tooltip(curve: &ScalingCurve, point: &ScalingPoint) -> String {
    let mut text =
        format!("{}: {}", curve.axis.amount(point.count), curve.key.amount(point.median));
    text.extend(efficiency_pct(point).map(|it| format!(", {it:.0}% efficiency")));
    text
}

fn efficiency_pct(point: &ScalingPoint) -> Option<f64> {
    Some(100.0 * point.efficiency?)
}
