//! What `bench` prints.

use std::path::Path;

use itertools::Itertools;
use rankwise_analysis::{bench_rows, measurement_row};
use rankwise_model::bench::Measurement;
use rankwise_model::counted;
use rankwise_model::finding::Finding;
use rankwise_model::run::{DeviceBinding, Node, Run};
use serde::Serialize;

use crate::results::{ResultLine, pooled_results_table, results_table};

/// Lists each measurement. `with_methods` adds the kernel or routine behind it.
pub fn bench_table(results: &[Measurement], with_methods: bool) -> String {
    let rows = results.iter().map(measurement_row).collect_vec();
    let lines = rows.iter().zip(results);
    let lines = lines.map(|(row, result)| ResultLine { row, measurement: Some(result) });
    results_table(&lines.collect_vec(), with_methods).to_text()
}

/// Lists the results of several ranks, pooled over the ranks.
pub fn bench_ranks_table(run: &Run) -> String {
    let models = run.nodes.iter().flat_map(|node| &node.devices).counts_by(|device| &device.name);
    let models = models.into_iter().sorted().map(|(name, count)| format!("{count} on {name}"));
    format!(
        "{} on {}: {}\n\n{}",
        counted(run.ranks.len(), "rank"),
        counted(run.nodes.iter().unique_by(|node| &node.host).count(), "node"),
        models.format(", "),
        pooled_results_table(&bench_rows(run)).to_text()
    )
}

/// The document of `bench --json`. Scripts rely on its fields: add to them, and remove none.
#[derive(Serialize)]
struct Document<'a> {
    results: Vec<JsonResult<'a>>,
    findings: &'a [Finding],
    nodes: &'a [Node],
    bindings: &'a [DeviceBinding],
    interrupted: bool,
    run_dir: Option<String>,
}

#[derive(Serialize)]
struct JsonResult<'a> {
    #[serde(flatten)]
    result: &'a Measurement,
    spread: Option<f64>,
    share_of_limit: Option<f64>,
    per_watt: Option<f64>,
}

pub fn bench_json(run: &Run, run_dir: Option<&Path>) -> impl Serialize {
    let results = run.results.iter().map(|result| JsonResult {
        result,
        spread: result.rate.as_ref().and_then(|rate| rate.spread()),
        share_of_limit: result.share_of_limit(),
        per_watt: result.per_watt(),
    });
    Document {
        results: results.collect(),
        findings: &run.findings,
        nodes: &run.nodes,
        bindings: &run.bindings,
        interrupted: run.termination.is_none_or(|ending| ending.signal.is_some()),
        run_dir: run_dir.map(|directory| directory.display().to_string()),
    }
}
