//! The document of `report --json`. Scripts rely on its fields: add to them, and remove none.

use std::collections::BTreeMap;

use itertools::Itertools;
use rankwise_analysis::cost::CostReport;
use rankwise_analysis::{
    Acceptance, Analysis, Best, Params, RateChange, Row, RunData, ScalingCurve, Sweep, TaskSummary,
};
use rankwise_model::binding::Binding;
use rankwise_model::finding::{Finding, Severity};
use rankwise_model::hardware::GpuRef;
use rankwise_model::job::TaskOutcome;
use rankwise_model::telemetry::{MinMeanMax, Quantity};
use serde::Serialize;

use crate::acceptance::CheckJson;
use crate::profile::{RankJson, SteadyStateJson, profile_json};

#[derive(Serialize)]
struct Document<'a> {
    verdict: String,
    severity: Severity,
    runs: &'a [RunData],
    baseline: Option<&'a str>,
    best: Option<&'a Best>,
    sweeps: &'a [Sweep],
    cost: &'a CostReport,
    results: &'a [Row],
    scaling: &'a [ScalingCurve],
    acceptance: Option<&'a Acceptance>,
    history: Vec<CheckJson<'a>>,
    part_changes: &'a [RateChange],
    failed: Vec<FailedTask<'a>>,
    findings: &'a [Finding],
    gpus: Vec<Gpu<'a>>,
    ranks: Vec<Rank<'a>>,
    profile: Vec<RankJson<'a>>,
    steady_states: Vec<SteadyStateJson<'a>>,
}

#[derive(Serialize)]
struct FailedTask<'a> {
    run: &'a str,
    index: Option<u32>,
    params: &'a Params,
    #[serde(flatten)]
    outcome: &'a TaskOutcome,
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

/// A [`MinMeanMax`] with named fields. The record has a shorter form.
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

pub fn report_json(analysis: &Analysis) -> impl Serialize {
    let sweeps =
        analysis.sweeps.iter().flat_map(|sweep| [sweep.headline(), sweep.lead_sentences()]);
    let mut document = Document {
        verdict: sweeps.flatten().chain([analysis.summary()]).join(" "),
        severity: analysis.severity(),
        runs: &analysis.runs,
        baseline: analysis.baseline.as_ref().map(|baseline| baseline.name.as_str()),
        best: analysis.best(),
        sweeps: &analysis.sweeps,
        cost: &analysis.cost,
        results: &analysis.rows,
        scaling: &analysis.curves,
        acceptance: analysis.acceptance.as_ref(),
        history: analysis
            .acceptance
            .iter()
            .flat_map(|it| &it.history)
            .map(CheckJson::new)
            .collect(),
        part_changes: &analysis.check_baseline.changes,
        failed: Vec::new(),
        findings: &analysis.findings,
        gpus: Vec::new(),
        ranks: Vec::new(),
        profile: Vec::new(),
        steady_states: Vec::new(),
    };
    for run in &analysis.runs {
        for task in &run.tasks {
            document.add_task(&run.name, task);
        }
    }
    document
}

impl<'a> Document<'a> {
    fn add_task(&mut self, run: &'a str, task: &'a TaskSummary) {
        let TaskSummary { index, params, outcome, data, diagnosis, .. } = task;
        if task.has_failed() {
            self.failed.push(FailedTask { run, index: *index, params, outcome });
        }
        self.profile.extend(profile_json(diagnosis, Some(run), index.unwrap_or(0)));
        self.steady_states.extend(SteadyStateJson::new(diagnosis, run, index.unwrap_or(0)));
        let Some(data) = data else { return };
        let range =
            |(&quantity, &MinMeanMax { min, mean, max })| (quantity, Range { min, mean, max });
        self.gpus.extend(data.gpus().map(|summary| Gpu {
            run,
            task: *index,
            host: &summary.host,
            gpu: &summary.gpu,
            samples: summary.time_series.samples,
            values: summary.time_series.values.iter().map(range).collect(),
        }));
        self.ranks.extend(data.ranks().map(|observed| Rank {
            run,
            task: *index,
            host: &observed.host,
            rank: observed.rank,
            binding: &observed.binding,
        }));
    }
}
