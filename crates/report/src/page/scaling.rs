//! For each metric of a study, its values and its efficiency against the ideal.

use indexmap::IndexMap;
use itertools::Itertools;
use rankwise_analysis::{ScalingCurve, ScalingPoint};

use super::plot::{Axis, Plot, colour};
use crate::sheets::code_label;

const MOST_METRICS: usize = 24;
const CURVES_IN_A_PLOT: usize = 8;

pub(super) fn plots(curves: &[ScalingCurve]) -> Vec<Plot> {
    let mut alike = IndexMap::<_, Vec<_>>::new();
    for curve in curves {
        alike.entry((&curve.key, curve.scaling.to_string())).or_default().push(curve);
    }
    alike
        .values()
        .flat_map(|curves| curves.chunks(CURVES_IN_A_PLOT))
        .take(MOST_METRICS)
        .flat_map(|curves| [Some(values_plot(curves)), efficiency_plot(curves)])
        .flatten()
        .collect()
}

fn values_plot(curves: &[&ScalingCurve]) -> Plot {
    let ScalingCurve { key, scaling, .. } = curves[0];
    let (least, most) = steps(curves)
        .flat_map(|step| [step.median, step.high].into_iter().chain(step.ideal))
        .minmax()
        .into_option()
        .unwrap_or_default();
    let ranks = ranks_axis(curves);
    let values = if ranks.is_logarithmic && most > 12.0 * least {
        Axis::logarithmic(&key.unit, least, most)
    } else {
        Axis::from_zero(&key.unit, most)
    };
    let mut plot = Plot::new(format!("{key}, {scaling} scaling"), ranks, values);
    if curves.iter().any(|curve| curve.has_ideal()) {
        let ideals = curves.iter().map(|curve| line(curve, |step| step.ideal));
        plot.stroke("ideal", Some("ideal".to_owned()), ideals);
    }
    draw(&mut plot, curves, |step| Some(step.median));
    for (number, curve) in curves.iter().enumerate() {
        let bar = |step: &ScalingPoint| {
            vec![(step.ranks.into(), step.low), (step.ranks.into(), step.high)]
        };
        plot.stroke(&colour(number), None, curve.points.iter().map(bar));
    }
    plot
}

/// Returns `None` if no curve has an ideal.
fn efficiency_plot(curves: &[&ScalingCurve]) -> Option<Plot> {
    let best = steps(curves).filter_map(efficiency_pct).reduce(f64::max)?;
    let title = format!("{}, efficiency", curves[0].key);
    let mut plot = Plot::new(title, ranks_axis(curves), Axis::from_zero("%", best.max(100.0)));
    let ranks = steps(curves).map(|step| step.ranks).sorted();
    let ideal = ranks.map(|ranks| (ranks.into(), 100.0)).collect();
    plot.stroke("ideal", Some("ideal".to_owned()), [ideal]);
    draw(&mut plot, curves, efficiency_pct);
    Some(plot)
}

/// Draws each curve as a line through dots, whose heights `height` gives.
fn draw(plot: &mut Plot, curves: &[&ScalingCurve], height: fn(&ScalingPoint) -> Option<f64>) {
    let has_several_runs = !curves.iter().map(|curve| &curve.run).all_equal();
    for (number, curve) in curves.iter().enumerate() {
        let look = colour(number);
        plot.stroke(&look, Some(legend(curve, has_several_runs)), [line(curve, height)]);
        for step in &curve.points {
            let Some(height) = height(step) else { continue };
            let mut words = format!("{} ranks: {}", step.ranks, curve.key.amount(step.median));
            words.extend(efficiency_pct(step).map(|percent| format!(", {percent:.0}%")));
            plot.dot(&look, (step.ranks.into(), height), words);
        }
    }
}

fn legend(curve: &ScalingCurve, has_several_runs: bool) -> String {
    let parts = [
        has_several_runs.then(|| curve.run.clone()),
        (!curve.params.0.is_empty()).then(|| curve.params.to_string()),
        code_label(curve.code_version).map(|version| format!("code {version}")),
    ];
    let name = parts.into_iter().flatten().join(" ");
    if name.is_empty() { "measured".to_owned() } else { name }
}

fn line(curve: &ScalingCurve, height: fn(&ScalingPoint) -> Option<f64>) -> Vec<(f64, f64)> {
    curve.points.iter().filter_map(|step| Some((step.ranks.into(), height(step)?))).collect()
}

fn efficiency_pct(step: &ScalingPoint) -> Option<f64> {
    Some(100.0 * step.efficiency?)
}

fn ranks_axis(curves: &[&ScalingCurve]) -> Axis {
    Axis::of_counts("ranks", steps(curves).map(|step| step.ranks))
}

fn steps<'a>(curves: &[&'a ScalingCurve]) -> impl Iterator<Item = &'a ScalingPoint> {
    curves.iter().flat_map(|curve| &curve.points)
}
