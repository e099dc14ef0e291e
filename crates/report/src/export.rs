//! A report for programs and spreadsheets. Scripts rely on these fields: add to them, and remove none.

use std::collections::BTreeMap;

use itertools::Itertools;
use rankwise_analysis::{Acceptance, Analysis, Params, Row, RunData, ScalingCurve};
use rankwise_model::binding::Binding;
use rankwise_model::finding::{Finding, Severity};
use rankwise_model::hardware::GpuRef;
use rankwise_model::job::TaskOutcome;
use rankwise_model::telemetry::{MinMeanMax, Quantity};
use serde::Serialize;

use crate::sheets::parameter_names;

#[derive(Serialize)]
struct Document<'a> {
    verdict: String,
    severity: Severity,
    runs: &'a [RunData],
    baseline: Option<&'a str>,
    results: &'a [Row],
    scaling: &'a [ScalingCurve],
    acceptance: Option<&'a Acceptance>,
    failed: Vec<Failed<'a>>,
    findings: &'a [Finding],
    gpus: Vec<Gpu<'a>>,
    ranks: Vec<Rank<'a>>,
}

#[derive(Serialize)]
struct Failed<'a> {
    run: &'a str,
    index: Option<u32>,
    params: &'a Params,
    #[serde(flatten)]
    verdict: &'a TaskOutcome,
}

#[derive(Serialize)]
struct Gpu<'a> {
    run: &'a str,
    task: Option<u32>,
    host: &'a str,
    #[serde(flatten)]
    gpu: &'a GpuRef,
    samples: u64,
    values: BTreeMap<Quantity, Range>,
}

/// Unlike the record's, it always has all three.
#[derive(Serialize)]
struct Range {
    min: f64,
    mean: f64,
    max: f64,
}

#[derive(Serialize)]
struct Rank<'a> {
    run: &'a str,
    task: Option<u32>,
    host: &'a str,
    rank: u32,
    #[serde(flatten)]
    binding: &'a Binding,
}

type Column = (&'static str, fn(&Row) -> Option<String>);

const COLUMNS: [Column; 22] = [
    ("device", |row| row.key.device.clone()),
    ("benchmark", |row| row.key.benchmark.clone()),
    ("metric", |row| Some(row.key.metric.clone())),
    ("size", |row| row.size.clone()),
    ("median", |row| Some(row.median?.to_string())),
    ("unit", |row| Some(row.key.unit.clone())),
    ("count", |row| Some(row.values.len().to_string())),
    ("basis", |row| Some(row.basis.to_string())),
    ("spread", |row| Some(row.spread?.to_string())),
    ("low", |row| Some(row.interval?.low.to_string())),
    ("high", |row| Some(row.interval?.high.to_string())),
    ("confidence", |row| Some(row.interval?.confidence.to_string())),
    ("share_of_limit", |row| Some(row.share_of_limit?.to_string())),
    ("baseline", |row| Some(row.baseline?.median.to_string())),
    ("change", |row| Some(row.baseline?.change.to_string())),
    ("outcome", |row| Some(row.baseline?.outcome.to_string())),
    ("run", |row| Some(row.run.clone())),
    ("repeats", |row| Some(row.repeats.to_string())),
    ("repeats_with_value", |row| Some(row.repeats_with_value.to_string())),
    ("code_version", |row| Some(row.code_version?.to_string())),
    ("cache", |row| row.in_cache.then(|| "in-cache".to_owned())),
    ("throttled", |row| Some(row.throttled.join(", "))),
];

pub fn report_json(analysis: &Analysis) -> impl Serialize {
    let tasks = || {
        analysis
            .runs
            .iter()
            .flat_map(|run_data| run_data.tasks.iter().map(|trial| (&*run_data.name, trial)))
    };
    let scenes =
        || tasks().filter_map(|(run, trial)| Some((run, trial.index, trial.data.as_deref()?)));
    let range = |(&quantity, &MinMeanMax { min, mean, max })| (quantity, Range { min, mean, max });
    let gpus = scenes().flat_map(|(run, task, data)| {
        data.gpus().map(move |own| Gpu {
            run,
            task,
            host: &own.host,
            gpu: &own.gpu,
            samples: own.course.samples,
            values: own.course.values.iter().map(range).collect(),
        })
    });
    let ranks = scenes().flat_map(|(run, task, data)| {
        data.ranks().map(move |own| Rank {
            run,
            task,
            host: &own.host,
            rank: own.rank,
            binding: &own.binding,
        })
    });
    let failed = tasks().filter(|(_, trial)| trial.has_failed());
    Document {
        verdict: analysis.summary(),
        severity: analysis.severity(),
        runs: &analysis.runs,
        baseline: analysis.baseline.as_deref(),
        results: &analysis.rows,
        scaling: &analysis.curves,
        acceptance: analysis.acceptance.as_ref(),
        failed: failed
            .map(|(run, trial)| Failed {
                run,
                index: trial.index,
                params: &trial.params,
                verdict: &trial.outcome,
            })
            .collect(),
        findings: &analysis.findings,
        gpus: gpus.collect(),
        ranks: ranks.collect(),
    }
}

/// The results, with `separator` between the cells, and with secrets masked.
pub fn spreadsheet(analysis: &Analysis, separator: u8) -> csv::Result<String> {
    let (names, mut bytes) = (parameter_names(&analysis.rows), Vec::new());
    let mut writer = csv::WriterBuilder::new().delimiter(separator).from_writer(&mut bytes);
    let heading = |name: &&str| {
        if COLUMNS.iter().any(|(own, _)| own == name) {
            format!("param_{name}")
        } else {
            (*name).to_owned()
        }
    };
    let headings =
        names.iter().map(heading).chain(COLUMNS.map(|(name, _)| name.to_owned())).collect_vec();
    let cells = |row: Row| {
        let params = names.iter().map(|name| row.params.get(name).map(str::to_owned));
        params.chain(COLUMNS.map(|(_, cell)| cell(&row))).map(Option::unwrap_or_default).collect()
    };
    for line in [headings].into_iter().chain(analysis.masked_rows().map(cells)) {
        writer.write_record(line.into_iter().map(as_text))?;
    }
    writer.flush()?;
    drop(writer);
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

/// A spreadsheet runs a cell that starts like a formula, unless a quote comes first.
fn as_text(cell: String) -> String {
    let is_number = cell.parse::<f64>().is_ok_and(f64::is_finite);
    let is_formula =
        cell.starts_with(['\t', '\r']) || cell.trim_start().starts_with(['=', '+', '-', '@']);
    if is_formula && !is_number { format!("'{cell}") } else { cell }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn formulas_become_text_and_negative_numbers_stay_numbers() {
        let cells = ["=1+1", " @SUM(A1)", "-2+3", "\tx", "-inf", "-0.5", "+1e3", "a=b"]
            .map(|cell| as_text(cell.into()));
        assert_eq!(cells, ["'=1+1", "' @SUM(A1)", "'-2+3", "'\tx", "'-inf", "-0.5", "+1e3", "a=b"]);
    }
}
