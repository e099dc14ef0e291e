//! Plots each metric of a scaling study: its values, and its efficiency against the ideal.

use indexmap::IndexMap;
use itertools::Itertools;
use rankwise_analysis::{ScalingCurve, ScalingPoint};
use rankwise_model::counted;

use super::plot::{Axis, Plot, Point, colour_class};
use crate::results::code_label;

const MAX_METRICS: usize = 24;
const MAX_CURVES_PER_PLOT: usize = 8;

pub(super) fn plots(curves: &[ScalingCurve]) -> Vec<Plot> {
    let mut groups = IndexMap::<_, Vec<_>>::new();
    for curve in curves {
        groups.entry((&curve.key, curve.scaling.to_string())).or_default().push(curve);
    }
    groups
        .values()
        .flat_map(|curves| curves.chunks(MAX_CURVES_PER_PLOT))
        .take(MAX_METRICS)
        .flat_map(|curves| [Some(values_plot(curves)), efficiency_plot(curves)])
        .flatten()
        .collect()
}

fn values_plot(curves: &[&ScalingCurve]) -> Plot {
    let ScalingCurve { key, scaling, .. } = curves[0];
    let (min, max) = points(curves)
        .flat_map(|point| [point.median, point.high].into_iter().chain(point.ideal))
        .minmax()
        .into_option()
        .unwrap_or_default();
    let ranks = ranks_axis(curves);
    let values = if ranks.is_logarithmic && max > 12.0 * min {
        Axis::logarithmic(&key.unit, min, max)
    } else {
        Axis::from_zero(&key.unit, max)
    };
    let mut plot = Plot::new(format!("{key}, {scaling} scaling"), ranks, values);
    if curves.iter().any(|curve| curve.has_ideal()) {
        let ideals = curves.iter().map(|curve| line(curve, |point| point.ideal));
        plot.add_line("ideal", Some("ideal".to_owned()), ideals);
    }
    draw(&mut plot, curves, |point| Some(point.median));
    for (number, curve) in curves.iter().enumerate() {
        let bar = |point: &ScalingPoint| {
            vec![(point.ranks.into(), point.low), (point.ranks.into(), point.high)]
        };
        plot.add_line(&colour_class(number), None, curve.points.iter().map(bar));
    }
    plot
}

/// Returns `None` if no curve has an ideal.
fn efficiency_plot(curves: &[&ScalingCurve]) -> Option<Plot> {
    let best = points(curves).filter_map(efficiency_pct).reduce(f64::max)?;
    let title = format!("{}, efficiency", curves[0].key);
    let mut plot = Plot::new(title, ranks_axis(curves), Axis::from_zero("%", best.max(100.0)));
    let ranks = points(curves).map(|point| point.ranks).sorted();
    let ideal = ranks.map(|ranks| (ranks.into(), 100.0)).collect();
    plot.add_line("ideal", Some("ideal".to_owned()), [ideal]);
    draw(&mut plot, curves, efficiency_pct);
    Some(plot)
}

/// Draws each curve as a line through dots, whose heights `height` gives.
fn draw(plot: &mut Plot, curves: &[&ScalingCurve], height: fn(&ScalingPoint) -> Option<f64>) {
    let has_several_runs = !curves.iter().map(|curve| &curve.run).all_equal();
    for (number, curve) in curves.iter().enumerate() {
        let class = colour_class(number);
        plot.add_line(&class, Some(legend(curve, has_several_runs)), [line(curve, height)]);
        for point in &curve.points {
            let Some(height) = height(point) else { continue };
            let mut tooltip = format!(
                "{}: {}",
                counted(point.ranks as usize, "rank"),
                curve.key.amount(point.median)
            );
            tooltip
                .extend(efficiency_pct(point).map(|percent| format!(", {percent:.0}% efficiency")));
            plot.add_dot(&class, (point.ranks.into(), height), tooltip);
        }
    }
}

fn legend(curve: &ScalingCurve, has_several_runs: bool) -> String {
    let parts = [
        has_several_runs.then(|| curve.run.clone()),
        (!curve.params.0.is_empty()).then(|| curve.params.to_string()),
        curve.code_version.map(|version| format!("code {}", code_label(version))),
    ];
    let name = parts.into_iter().flatten().join(" ");
    if name.is_empty() { "measured".to_owned() } else { name }
}

fn line(curve: &ScalingCurve, height: fn(&ScalingPoint) -> Option<f64>) -> Vec<Point> {
    curve.points.iter().filter_map(|point| Some((point.ranks.into(), height(point)?))).collect()
}

fn efficiency_pct(point: &ScalingPoint) -> Option<f64> {
    Some(100.0 * point.efficiency?)
}

fn ranks_axis(curves: &[&ScalingCurve]) -> Axis {
    Axis::of_counts("ranks", points(curves).map(|point| point.ranks))
}

fn points<'a>(curves: &[&'a ScalingCurve]) -> impl Iterator<Item = &'a ScalingPoint> {
    curves.iter().flat_map(|curve| &curve.points)
}
