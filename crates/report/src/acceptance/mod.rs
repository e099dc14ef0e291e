//! The verdicts of `check`, as tables and a summary.

mod baseline;
mod history;
mod parts;
mod reasons;
mod spreadsheet;

pub(crate) use baseline::changes_table;
pub(crate) use history::{CheckJson, HistoryTable, checks_heading};
use indexmap::IndexMap;
use itertools::Itertools;
pub(crate) use parts::{all_part_tables, part_tables};
use rankwise_analysis::format::first_few;
use rankwise_analysis::{Acceptance, NodeVerdict, Verdict};
use rankwise_model::check::PartKind;
use rankwise_model::counted;
use rankwise_model::hardware::HostList;
use reasons::node_reasons;
pub(crate) use spreadsheet::checks_csv;

use crate::table::{Table, printable};

/// With more rows than this, a table leaves out those that passed without a warning.
const MAX_ROWS_IN_FULL: usize = 72;

pub fn acceptance_text(acceptance: &Acceptance) -> String {
    let history = HistoryTable::of(acceptance, MAX_ROWS_IN_FULL).map(|it| it.to_text());
    let parts = part_tables(acceptance).into_iter().map(|table| table.to_text());
    let lines =
        untested_checks(&acceptance.nodes).into_iter().chain(acceptance_summary(acceptance));
    let lines = lines.map(|line| printable(&line) + "\n").collect();
    let sections = history.into_iter().chain(parts);
    let sections = sections.chain([nodes_table(acceptance).to_text(), lines]);
    sections.filter(|section| !section.is_empty()).join("\n")
}

/// Returns the lines below the tables. The last has the failed nodes as a flag for Slurm.
pub(crate) fn acceptance_summary(acceptance: &Acceptance) -> Vec<String> {
    let counts = acceptance.nodes.iter().counts_by(|node| node.verdict).into_iter().sorted();
    let counts = counts.map(|(verdict, count)| format!("{count} {verdict}")).join(", ");
    let mut lines = vec![format!("Nodes: {counts}")];
    if !acceptance.not_tested.is_empty() {
        lines.push(format!("Not tested: {}", acceptance.not_tested));
    }
    if !acceptance.exclude.is_empty() {
        lines.push(format!("--exclude={}", acceptance.exclude));
    }
    lines
}

/// Makes the table with a row for each node.
pub(crate) fn nodes_table(acceptance: &Acceptance) -> Table {
    let shows_all = acceptance.nodes.len() <= MAX_ROWS_IN_FULL;
    let rows = acceptance.nodes.iter().map(|node| (node, node_reasons(node)));
    let is_notable =
        |node: &NodeVerdict, reasons: &str| node.verdict != Verdict::Pass || !reasons.is_empty();
    Table::of(rows.filter(|(node, reasons)| shows_all || is_notable(node, reasons)))
        .text("node", |(node, _)| node.host.clone())
        .text("verdict", |(node, _)| node.verdict.to_string())
        .text("parts", |(node, _)| part_counts(node))
        .prose("reason", |(_, reasons)| reasons.clone())
        .highlight(|(node, _)| node.verdict == Verdict::Fail)
        .caution(|(node, _)| node.verdict == Verdict::NotTested)
        .build()
        .without_empty_columns()
}

/// Lists what a node's verdict covers, as in "8 GPUs, CPU, 4 ports, system".
fn part_counts(node: &NodeVerdict) -> String {
    let kinds = node.parts.iter().map(|it| it.part.kind).dedup_with_count();
    let mut names = kinds.filter_map(|(count, kind)| match kind {
        PartKind::Gpu => Some(counted(count, "GPU")),
        PartKind::Cpu => Some("CPU".to_owned()),
        PartKind::Port => Some(counted(count, "port")),
        PartKind::Task => None,
        _ => Some(kind_name(kind).to_owned()),
    });
    names.join(", ")
}

/// Returns the name that a kind of part has in records and in JSON.
pub(crate) fn kind_name(kind: PartKind) -> &'static str {
    match kind {
        PartKind::Gpu => "gpu",
        PartKind::Cpu => "cpu",
        PartKind::Interconnect => "interconnect",
        PartKind::Port => "port",
        PartKind::Network => "network",
        PartKind::Storage => "storage",
        PartKind::System => "system",
        PartKind::Task => "task",
    }
}

/// Returns the name that a verdict has in JSON.
pub(crate) fn verdict_name(verdict: Verdict) -> &'static str {
    match verdict {
        Verdict::Pass => "pass",
        Verdict::NotTested => "not-tested",
        Verdict::Fail => "fail",
    }
}

/// Names each check that was left out once, with its nodes and the first reason that was given.
pub(crate) fn untested_checks<'a>(nodes: impl IntoIterator<Item = &'a NodeVerdict>) -> Vec<String> {
    let mut by_name = IndexMap::new();
    for node in nodes {
        for check in node.parts.iter().flat_map(|it| &it.part.untested_checks) {
            let (_, hosts) = by_name.entry(&check.name).or_insert((&check.reason, Vec::new()));
            hosts.push(&node.host);
        }
    }
    let mut by_cause = IndexMap::<_, Vec<_>>::new();
    for (name, (reason, hosts)) in by_name {
        let hosts = hosts.into_iter().unique().collect::<HostList>().to_string();
        by_cause.entry((hosts, reason)).or_default().push(name);
    }
    let line = |((hosts, reason), names): (_, Vec<_>)| {
        // A benchmark has hundreds of results, which may all lack a node to compare with.
        let names = if names.len() > 12 { first_few(names) } else { names.iter().join(", ") };
        format!("Not checked on {hosts}: {names} ({reason})")
    };
    by_cause.into_iter().map(line).collect()
}
