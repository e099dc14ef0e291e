//! A report's tables, which the terminal and the page share.

use itertools::Itertools;
use rankwise_analysis::format::{counted, percent, rate};
use rankwise_analysis::{Basis, Row, ScalingCurve, TaskData, bench_rows};
use rankwise_model::bench::HplResult;
use rankwise_model::run::Run;

use crate::results::limit_cell;
use crate::table::Sheet;

/// The results of benchmarks that several ranks have run.
pub fn ranks_table(run: &Run) -> String {
    let models =
        run.nodes.iter().flat_map(|node| &node.devices).map(|device| &device.name).counts();
    let models =
        models.into_iter().sorted().map(|(name, count)| format!("{count} on {name}")).join(", ");
    let nodes = run.nodes.iter().unique_by(|node| &node.host).count();
    let table = results_sheet(&bench_rows(run)).plain();
    format!("{} ranks on {}: {models}\n\n{table}", run.ranks.len(), counted(nodes, "node"))
}

pub fn hpl_table(results: &[HplResult]) -> String {
    let (mut sheet, all) = (Sheet::default(), || results.iter());
    sheet.text("metric", all().map(|result| Some(result.metric().to_owned())));
    sheet.text("size", all().map(|result| Some(result.size())));
    sheet.numbers(
        "seconds",
        all().map(|result| result.seconds.map(|seconds| format!("{seconds:.2}"))),
    );
    let lack =
        |result: &HplResult| if result.passed.is_some() { "WRONG" } else { "unchecked" }.to_owned();
    sheet.numbers(
        "GFLOP/s",
        all().map(|result| Some(result.checked_rate().map_or_else(|| lack(result), rate))),
    );
    sheet.numbers("residual", all().map(|result| result.residual.map(rate)));
    sheet.plain()
}

pub(crate) fn parameter_names(rows: &[Row]) -> Vec<&str> {
    rows.iter().flat_map(|row| &row.params.0).map(|(name, _)| &**name).unique().collect()
}

pub(crate) fn results_sheet(rows: &[Row]) -> Sheet {
    let (mut sheet, all) = (Sheet::default(), || rows.iter());
    let is_several = !all().map(|row| &row.run).all_equal();
    sheet.text("run", all().map(|row| is_several.then(|| row.run.clone())));
    for name in parameter_names(rows) {
        sheet.text(name, all().map(|row| row.params.get(name).map(str::to_owned)));
    }
    sheet.text("code", all().map(|row| code_label(row.code_version)));
    sheet.text("device", all().map(|row| row.key.device.clone()));
    sheet.text("benchmark", all().map(|row| row.key.benchmark.clone()));
    sheet.text("metric", all().map(|row| Some(row.key.metric.clone())));
    sheet.text("size", all().map(|row| row.size.clone()));
    let lack = |row: &Row| if row.key.benchmark.is_some() { "WRONG" } else { "failed" }.to_owned();
    sheet.numbers("median", all().map(|row| Some(row.median.map_or_else(|| lack(row), rate))));
    sheet.text("unit", all().map(|row| Some(row.key.unit.clone())));
    sheet.text("of", all().map(|row| Some(sample_size(row))));
    let worst = |row: &Row| {
        Some(rate(row.values.iter().copied().max_by(|a, b| {
            row.better.map_or(a.total_cmp(b), |better| better.best_first(*a, *b))
        })?))
    };
    sheet.numbers("worst rank", all().map(|row| worst(row).filter(|_| row.basis == Basis::Ranks)));
    sheet.numbers("spread", all().map(|row| row.spread.map(percent)));
    let intervals = all().map(|row| row.interval.filter(|_| row.basis == Basis::Repeats));
    // Rounded down, so that it claims no more than it has.
    sheet.text(
        "interval",
        intervals.map(|own| {
            own.map(|own| {
                format!(
                    "{} to {} ({}%)",
                    rate(own.low),
                    rate(own.high),
                    (100.0 * own.confidence + 1e-9).floor()
                )
            })
        }),
    );
    sheet.numbers("of limit", all().map(|row| limit_cell(row.share_of_limit, row.in_cache)));
    sheet.text("throttled", all().map(|row| Some(row.throttled.join(", "))));
    sheet.numbers("baseline", all().map(|row| row.baseline.map(|was| rate(was.median))));
    sheet.numbers(
        "change",
        all().map(|row| row.baseline.map(|was| format!("{:+.1}%", 100.0 * was.change))),
    );
    sheet.text("outcome", all().map(|row| row.baseline.map(|was| was.outcome.to_string())));
    sheet
}

pub(crate) fn code_label(code_version: Option<u32>) -> Option<String> {
    code_version.map(|version| format!("version {version}"))
}

/// Says what a median is taken over, such as "20 passes", "5 repeats" or "1 of 5 repeats".
fn sample_size(row: &Row) -> String {
    let is_short = row.repeats > 1 && row.repeats_with_value < row.repeats;
    let repeats =
        is_short.then(|| format!("{} of {} repeats", row.repeats_with_value, row.repeats));
    let is_said = is_short && row.basis == Basis::Repeats;
    let values =
        (row.values.len() > 1 && !is_said).then(|| format!("{} {}", row.values.len(), row.basis));
    values.into_iter().chain(repeats).join(", ")
}

pub(crate) fn scaling_sheet(curves: &[ScalingCurve]) -> Sheet {
    let (mut sheet, all) = (Sheet::default(), || {
        curves.iter().flat_map(|curve| curve.points.iter().map(move |step| (curve, step)))
    });
    let is_several = !curves.iter().map(|curve| &curve.run).all_equal();
    sheet.text("run", all().map(|(curve, _)| is_several.then(|| curve.run.clone())));
    sheet.text("scaling", all().map(|(curve, _)| Some(curve.scaling.to_string())));
    sheet.text("series", all().map(|(curve, _)| Some(curve.params.to_string())));
    sheet.text("code", all().map(|(curve, _)| code_label(curve.code_version)));
    sheet.text("metric", all().map(|(curve, _)| Some(curve.key.to_string())));
    sheet.numbers("ranks", all().map(|(_, step)| Some(step.ranks.to_string())));
    sheet.numbers("median", all().map(|(_, step)| Some(rate(step.median))));
    sheet.numbers("ideal", all().map(|(_, step)| step.ideal.map(rate)));
    sheet.text("unit", all().map(|(curve, _)| Some(curve.key.unit.clone())));
    sheet.numbers("speed-up", all().map(|(_, step)| Some(format!("{:.2}", step.speedup?))));
    sheet.numbers("efficiency", all().map(|(_, step)| step.efficiency.map(percent)));
    sheet
}

pub(crate) fn placement_sheet(data: &TaskData) -> Sheet {
    let (mut sheet, ranks) =
        (Sheet::default(), data.ranks().sorted_by_key(|seen| seen.rank).collect_vec());
    sheet.numbers("rank", ranks.iter().map(|seen| Some(seen.rank.to_string())));
    sheet.text("node", ranks.iter().map(|seen| Some(seen.host.clone())));
    sheet.text("cpus", ranks.iter().map(|seen| Some(seen.binding.cpus.to_string())));
    sheet.text(
        "memory",
        ranks.iter().map(|seen| {
            Some(seen.binding.memory.to_string()).filter(|_| !seen.binding.memory.nodes.is_empty())
        }),
    );
    sheet.text("gpus", ranks.iter().map(|seen| Some(seen.binding.gpus.iter().join(", "))));
    sheet.text("nics", ranks.iter().map(|seen| Some(seen.binding.nics.join(", "))));
    sheet
}
