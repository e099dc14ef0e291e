//! A run as one JSON document. Scripts rely on these fields: add to them, and remove none.

use std::path::Path;

use rankwise_model::bench::Measurement;
use rankwise_model::finding::Finding;
use rankwise_model::run::{DeviceBinding, Node, Run};
use serde::Serialize;

#[derive(Serialize)]
pub struct Document<'a> {
    results: Vec<Row<'a>>,
    findings: &'a [Finding],
    nodes: &'a [Node],
    bindings: &'a [DeviceBinding],
    interrupted: bool,
    run_dir: Option<String>,
}

#[derive(Serialize)]
struct Row<'a> {
    #[serde(flatten)]
    result: &'a Measurement,
    spread: Option<f64>,
    share_of_limit: Option<f64>,
    per_watt: Option<f64>,
}

impl<'a> Document<'a> {
    pub fn new(run: &'a Run, directory: Option<&Path>) -> Self {
        let row = |result: &'a Measurement| Row {
            result,
            spread: result.rate.as_ref().and_then(|rate| rate.spread()),
            share_of_limit: result.share_of_limit(),
            per_watt: result.per_watt(),
        };
        Self {
            results: run.results.iter().map(row).collect(),
            findings: &run.findings,
            nodes: &run.nodes,
            bindings: &run.bindings,
            interrupted: run.ending.is_none_or(|ending| ending.signal.is_some()),
            run_dir: directory.map(|directory| directory.display().to_string()),
        }
    }
}
