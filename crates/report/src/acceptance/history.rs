//! Each node's checks over time.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use itertools::Itertools;
use jiff::Timestamp;
use rankwise_analysis::format::{moment, rate};
use rankwise_analysis::{Acceptance, NodeVerdict, RecordedCheck, RunData, Verdict};
use rankwise_model::check::{CheckMetric, CheckMode, PartKind};
use rankwise_model::counted;
use rankwise_model::finding::Finding;
use serde::Serialize;

use super::reasons::node_reasons;
use crate::table::Table;

/// With more runs of `check` than this, one line stands for their headings.
const MAX_HEADINGS: usize = 4;
/// The table has these rates. `--csv` has all.
const MAIN_METRICS: [CheckMetric; 6] = [
    CheckMetric::Bandwidth,
    CheckMetric::Burn,
    CheckMetric::Hpl,
    CheckMetric::AllReduce,
    CheckMetric::HostBandwidth,
    CheckMetric::SequentialRead,
];

/// Returns the line that stands for the runs of `check`, if they are too many to name.
pub(crate) fn checks_heading(runs: &[RunData]) -> Option<String> {
    let starts = runs.iter().filter(|run| run.is_check).filter_map(|run| run.started);
    let (first, last) = starts.clone().minmax().into_option()?;
    let count = starts.count();
    (count > MAX_HEADINGS)
        .then(|| format!("{count} runs of check, from {} to {} UTC", moment(first), moment(last)))
}

#[derive(Serialize)]
pub(crate) struct HistoryTable {
    table: Table,
    /// Says what the table merges or leaves out.
    note: Option<String>,
}

/// Checks of one node that had the same mode, verdict and reasons, in the order of time.
struct HistoryRow<'a> {
    checks: Vec<&'a RecordedCheck>,
    reasons: String,
}

impl HistoryTable {
    /// Makes a row for each check. To get below `max_rows`, it merges a node's checks that ended
    /// alike, and then leaves out the nodes that have always passed. Returns `None` unless some
    /// node has been checked twice.
    pub(crate) fn of(acceptance: &Acceptance, max_rows: usize) -> Option<Self> {
        if acceptance.history.len() <= acceptance.nodes.len() {
            return None;
        }
        if acceptance.history.len() <= max_rows {
            let row =
                |check| HistoryRow { checks: vec![check], reasons: node_reasons(&check.node) };
            let rows = acceptance.history.iter().map(row).collect_vec();
            return Some(Self { table: table(&rows), note: None });
        }
        let mut by_node = acceptance.history_by_node().map(merged_rows).collect_vec();
        let mut note = "A node's checks that ended alike share a row".to_owned();
        if by_node.iter().map(Vec::len).sum::<usize>() > max_rows {
            by_node.retain(|rows| rows.iter().any(|it| it.last().node.verdict != Verdict::Pass));
            let omitted = acceptance.nodes.len() - by_node.len();
            if omitted > 0 {
                note +=
                    &format!(", and the {} that passed all are left out", counted(omitted, "node"));
            }
        }
        let rows = by_node.into_iter().flatten().collect_vec();
        Some(Self { table: table(&rows), note: Some(note + "; --csv lists every check") })
    }

    pub(super) fn to_text(&self) -> String {
        self.table.to_text()
            + &self.note.as_ref().map(|note| format!("{note}\n")).unwrap_or_default()
    }
}

fn merged_rows(checks: &[RecordedCheck]) -> Vec<HistoryRow<'_>> {
    let mut alike = IndexMap::<_, Vec<_>>::new();
    for check in checks {
        let node = &check.node;
        alike.entry((mode(node), node.verdict, node_reasons(node))).or_default().push(check);
    }
    let rows = alike.into_iter().map(|((.., reasons), checks)| HistoryRow { checks, reasons });
    rows.sorted_by_key(|row| row.last().started).collect()
}

impl HistoryRow<'_> {
    fn last(&self) -> &RecordedCheck {
        self.checks[self.checks.len() - 1]
    }

    /// Writes a rate of the slowest part, or its range over the checks.
    fn rates(&self, metric: CheckMetric) -> Option<String> {
        let values = self.checks.iter().filter_map(|check| worst_rate(&check.node, metric));
        let (low, high) = values.minmax().into_option()?;
        Some([rate(low), rate(high)].iter().dedup().join("-"))
    }
}

fn table(rows: &[HistoryRow]) -> Table {
    let is_merged = rows.iter().any(|row| row.checks.len() > 1);
    let last =
        |heading: &str| if is_merged { format!("last {heading}") } else { heading.to_owned() };
    let mut table = Table::of(rows)
        .text("node", |row| row.last().node.host.clone())
        .number("checks", |row| is_merged.then(|| row.checks.len().to_string()))
        .text("first start", |row| row.checks[0].started.filter(|_| is_merged).map(moment))
        .unit("UTC")
        .text(&last("start"), |row| row.last().started.map(moment))
        .unit("UTC")
        .text("mode", |row| mode(&row.last().node).map(|mode| mode.to_string()))
        .text("verdict", |row| row.last().node.verdict.to_string());
    for metric in MAIN_METRICS {
        table = table.number(&metric.to_string(), |row| row.rates(metric)).unit(metric.unit());
        if matches!(metric, CheckMetric::Bandwidth | CheckMetric::Burn) {
            table = table.explain("of the slowest GPU, or of the CPU in a node without GPUs");
        }
    }
    table
        .text(&last("run"), |row| row.last().run.clone())
        .prose("reason", |row| row.reasons.clone())
        .highlight(|row| row.last().node.verdict == Verdict::Fail)
        .caution(|row| row.last().node.verdict == Verdict::NotTested)
        .build()
        .without_empty_columns()
}

/// Returns the mode of a check. The task of another command has none.
pub(super) fn mode(node: &NodeVerdict) -> Option<CheckMode> {
    (node.plan.is_some() || !node.is_only_task()).then(|| node.mode())
}

/// Returns the worst value of a node's parts. Beside GPUs, the CPU does not count.
fn worst_rate(node: &NodeVerdict, metric: CheckMetric) -> Option<f64> {
    let parts = node.parts.iter().map(|it| &it.part);
    let has_gpus = parts.clone().any(|part| part.kind == PartKind::Gpu);
    let counted = parts.filter(|part| !(has_gpus && part.kind == PartKind::Cpu));
    let values = counted.filter_map(|part| Some(part.ratings.get(&metric)?.value));
    values.max_by(|a, b| metric.unit().better().best_first(*a, *b))
}

/// One check of one node in `report --json`.
#[derive(Serialize)]
pub(crate) struct CheckJson<'a> {
    host: &'a str,
    run: &'a str,
    started: Option<Timestamp>,
    mode: Option<CheckMode>,
    verdict: Verdict,
    /// The rates of the slowest parts.
    rates: BTreeMap<CheckMetric, f64>,
    findings: Vec<Finding>,
}

impl<'a> CheckJson<'a> {
    pub(crate) fn new(RecordedCheck { run, started, node, .. }: &'a RecordedCheck) -> Self {
        let metrics = node.parts.iter().flat_map(|it| it.part.ratings.keys()).unique();
        Self {
            host: &node.host,
            run,
            started: *started,
            mode: mode(node),
            verdict: node.verdict,
            rates: metrics.filter_map(|&it| Some((it, worst_rate(node, it)?))).collect(),
            findings: node.all_findings().map(|found| found.with_part()).collect(),
        }
    }
}
