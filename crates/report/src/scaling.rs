//! The table of a scaling study.

use itertools::Itertools;
use rankwise_analysis::format::{percent, rate};
use rankwise_analysis::{ScalingAxis, ScalingCurve};

use crate::results::code_label;
use crate::table::Table;

pub(crate) fn scaling_table(curves: &[ScalingCurve]) -> Table {
    let has_several_runs = !curves.iter().map(|curve| &curve.run).all_equal();
    Table::of(curves.iter().flat_map(|curve| curve.points.iter().map(move |point| (curve, point))))
        .text("run", |(curve, _)| has_several_runs.then(|| curve.run.clone()))
        .text("scaling", |(curve, _)| curve.scaling.to_string())
        .text("parameters", |(curve, _)| curve.params.to_string())
        .text("code", |(curve, _)| curve.code_version.map(code_label))
        .text("metric", |(curve, _)| curve.key.to_string())
        .number("nodes", |(curve, it)| {
            (curve.axis == ScalingAxis::Nodes).then(|| it.count.to_string())
        })
        .number("GPUs", |(curve, it)| {
            (curve.axis == ScalingAxis::Gpus).then(|| it.count.to_string())
        })
        .number("ranks", |(_, point)| point.ranks.to_string())
        .number("median", |(_, point)| rate(point.median))
        .number("ideal", |(_, point)| point.ideal.map(rate))
        .explain("the value under perfect scaling from the first point")
        .text("unit", |(curve, _)| curve.key.unit.clone())
        .number("speed-up", |(_, point)| Some(format!("{:.2}", point.speedup?)))
        .number("efficiency", |(_, point)| point.efficiency.map(percent))
        .explain("the measured performance as a share of the ideal")
        .build()
        .without_empty_columns()
}
