//! The tasks of a job for a spreadsheet, with a row for each.

use std::path::PathBuf;

use rankwise_analysis::{Masker, Params};
use rankwise_model::job::TaskStatus;

use crate::table::Table;

pub struct TaskRow<'a> {
    pub status: &'a TaskStatus,
    pub params: Params,
    pub repeat: u32,
    pub output: PathBuf,
    pub log: PathBuf,
}

type Cell = fn(&TaskRow) -> Option<String>;

/// Scripts rely on these columns: add at the end, and remove none.
const BEFORE_METRICS: [(&str, Cell); 3] = [
    ("repeat", |row| Some(row.repeat.to_string())),
    ("state", |row| Some(row.status.outcome.state.to_string())),
    ("seconds", |row| Some(row.status.seconds_so_far()?.to_string())),
];
const AFTER_METRICS: [(&str, Cell); 8] = [
    ("attempts", |row| Some(row.status.attempts.to_string())),
    ("job", |row| row.status.job.clone()),
    ("hosts", |row| Some(row.status.latest.as_ref()?.hosts.join(" "))),
    ("started", |row| Some(row.status.latest.as_ref()?.started?.to_string())),
    ("exit_code", |row| Some(row.status.outcome.exit_code?.to_string())),
    ("reason", |row| Some(row.status.outcome.cause.as_ref()?.to_string())),
    ("output", |row| Some(row.output.display().to_string())),
    ("log", |row| Some(row.log.display().to_string())),
];
const INDEX: &str = "task";

/// Writes every digit, and masks secrets. A parameter or a metric whose name is taken gets a prefix.
pub fn tasks_csv<'a>(
    rows: impl Iterator<Item = TaskRow<'a>>,
    parameters: &[&str],
    metrics: &[&str],
    masker: &Masker,
) -> csv::Result<String> {
    let is_own = |name: &str| {
        name == INDEX
            || BEFORE_METRICS.iter().chain(&AFTER_METRICS).any(|&(heading, _)| heading == name)
    };
    let masked = rows.map(|row| TaskRow { params: masker.params(&row.params), ..row });
    let mut table = Table::of(masked).text(INDEX, |row| row.status.index.to_string());
    for name in parameters {
        let prefix = if is_own(name) || metrics.contains(name) { "param_" } else { "" };
        table =
            table.text(&format!("{prefix}{name}"), |row| row.params.get(name).map(str::to_owned));
    }
    for (heading, cell) in BEFORE_METRICS {
        table = table.text(heading, cell);
    }
    for name in metrics {
        let prefix = if is_own(name) { "metric_" } else { "" };
        table = table
            .text(&format!("{prefix}{name}"), |row| Some(row.status.metric(name)?.to_string()));
    }
    for (heading, cell) in AFTER_METRICS {
        table = table.text(heading, |row| cell(row).map(|text| masker.text(&text)));
    }
    table.build().to_csv(b',')
}
