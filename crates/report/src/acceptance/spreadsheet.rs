//! The checks for a spreadsheet: a row for each run, node, part and metric.

use rankwise_analysis::{Acceptance, Analysis, PartVerdict, RateChange, RecordedCheck};
use rankwise_model::check::{CheckMetric, Rating};

use super::history::mode;
use super::reasons::{node_reasons, part_reasons};
use super::{kind_name, verdict_name};
use crate::table::CsvWriter;

/// Scripts rely on these columns: add at the end, and remove none.
const HEADINGS: [&str; 20] = [
    "run",
    "started",
    "mode",
    "node",
    "node_verdict",
    "node_reason",
    "part",
    "kind",
    "model",
    "serial",
    "uuid",
    "verdict",
    "reason",
    "metric",
    "value",
    "unit",
    "limit",
    "baseline",
    "change",
    "outcome",
];

/// Writes every check, with the verdicts that it had by itself. A part without rates has one row.
pub(crate) fn checks_csv(
    analysis: &Analysis,
    acceptance: &Acceptance,
    delimiter: u8,
) -> csv::Result<String> {
    let mut writer = CsvWriter::new(delimiter);
    writer.write_row(HEADINGS)?;
    for check in &acceptance.history {
        let of_node = node_cells(check).map(|cell| analysis.masked(&cell));
        if check.node.parts.is_empty() {
            let blanks = [""; HEADINGS.len()].into_iter().skip(of_node.len());
            writer.write_row(of_node.iter().map(String::as_str).chain(blanks))?;
        }
        for judged in &check.node.parts {
            let part = &judged.part;
            let of_part = part_cells(judged, analysis);
            let mut write = |of_rate: [String; 7]| {
                writer.write_row(of_node.iter().chain(&of_part).chain(&of_rate).map(String::as_str))
            };
            if part.ratings.is_empty() {
                write(Default::default())?;
            }
            for (&metric, rating) in &part.ratings {
                let change = analysis.check_baseline.compare(&check.node, part, metric);
                write(rate_cells(metric, rating, change.as_ref()))?;
            }
        }
    }
    writer.finish()
}

fn cell(value: Option<impl ToString>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

fn node_cells(RecordedCheck { run, started, node, .. }: &RecordedCheck) -> [String; 6] {
    [
        run.clone(),
        cell(started.map(|time| format!("{time:.0}"))),
        cell(mode(node)),
        node.host.clone(),
        verdict_name(node.verdict).to_owned(),
        node_reasons(node),
    ]
}

fn part_cells(judged: &PartVerdict, analysis: &Analysis) -> [String; 7] {
    let part = &judged.part;
    [
        part.name.clone(),
        kind_name(part.kind).to_owned(),
        part.model.clone(),
        cell(part.ras.serial.as_ref()),
        cell(part.uuid.as_ref()),
        verdict_name(judged.verdict).to_owned(),
        analysis.masked(&part_reasons(judged)),
    ]
}

fn rate_cells(metric: CheckMetric, rating: &Rating, change: Option<&RateChange>) -> [String; 7] {
    [
        metric.to_string(),
        rating.value.to_string(),
        metric.unit().to_string(),
        cell(rating.limit),
        cell(change.map(|it| it.baseline)),
        cell(change.map(|it| it.change)),
        cell(change.map(|it| it.outcome)),
    ]
}
