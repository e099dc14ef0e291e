//! The page's sections on nodes, with all that a vendor asks for when a part is returned.

use std::cmp::Reverse;
use std::ptr;

use itertools::Itertools;
use minijinja::{Value, context};
use rankwise_analysis::format::{duration, moment};
use rankwise_analysis::{Acceptance, CheckBaseline, NodeVerdict, RecordedCheck, Verdict};
use rankwise_model::check::{NodeInventory, PartKind, Stage, TestPlan};
use rankwise_model::counted;
use rankwise_model::finding::Severity;

use crate::acceptance::{
    HistoryTable, acceptance_summary, all_part_tables, changes_table, nodes_table, part_tables,
    untested_checks,
};
use crate::table::Table;

const MAX_HISTORY_ROWS: usize = 200;
const MAX_DATA_SHEETS: usize = 256;
/// With more sheets than this, those of the checks that have not failed are folded away.
const MAX_OPEN_SHEETS: usize = 4;

pub(super) fn section(acceptance: &Acceptance, baseline: &CheckBaseline, max_rows: usize) -> Value {
    let mut checks = acceptance.history_by_node().flat_map(checks_to_describe).collect_vec();
    checks.sort_by_key(|check| Reverse(check.node.verdict));
    let opens_all = checks.len() <= MAX_OPEN_SHEETS;
    let sheets = checks.iter().take(MAX_DATA_SHEETS).map(|check| data_sheet(check, opens_all));
    // Where every sheet is open, the tables of parts would only repeat them.
    let parts = if opens_all && !checks.is_empty() { Vec::new() } else { part_tables(acceptance) };
    let tables = [nodes_table(acceptance)].into_iter().chain(parts);
    context! {
        summary => acceptance_summary(acceptance),
        tables => tables.map(|table| table.truncated(max_rows)).collect_vec(),
        untested => untested_checks(&acceptance.nodes),
        history => HistoryTable::of(acceptance, MAX_HISTORY_ROWS),
        changes => changes_table(baseline).truncated(max_rows),
        sheets => sheets.collect_vec(),
        omitted_sheets => checks.len().saturating_sub(MAX_DATA_SHEETS),
    }
}

/// Returns the last check of a node that has failed, and its latest.
fn checks_to_describe(checks: &[RecordedCheck]) -> Vec<&RecordedCheck> {
    let mut latest_first = checks.iter().rev().filter(|check| !check.node.is_only_task());
    let latest = latest_first.clone().next();
    let failed = latest_first.find(|check| check.node.verdict == Verdict::Fail);
    failed.into_iter().chain(latest).dedup_by(|a, b| ptr::eq(*a, *b)).collect()
}

fn data_sheet(check: &RecordedCheck, is_always_open: bool) -> Value {
    let node = &check.node;
    let findings = node.all_findings().filter(|it| it.finding.severity > Severity::Info);
    let findings = findings.sorted_by_key(|it| Reverse(it.finding.severity));
    let findings = findings.map(|found| {
        let finding = found.with_part().on_host(&node.host);
        let subject = finding.subject.to_string();
        context! { severity => finding.severity, code => finding.code, subject, message => finding.message }
    });
    let tone = match node.verdict {
        Verdict::Pass => "good",
        Verdict::NotTested => "warning",
        Verdict::Fail => "error",
    };
    context! {
        host => node.host,
        verdict => node.verdict.to_string(),
        tone,
        is_open => is_always_open || node.verdict == Verdict::Fail,
        started => check.started.map(|time| format!("{} UTC", moment(time))),
        facts => facts(check),
        findings => findings.collect_vec(),
        identities => identities_table(node),
        rates => all_part_tables(node),
        counters => counters_table(node),
        zero_counters => zero_counters(node),
    }
}

/// Returns the name and the value of each fact that is known.
fn facts(RecordedCheck { run, version, node, .. }: &RecordedCheck) -> Vec<(&'static str, String)> {
    let inventory = node.inventory.as_ref();
    let of_inventory = |field: fn(&NodeInventory) -> &Option<String>| field(inventory?).clone();
    let facts = [
        ("Server", of_inventory(|it| &it.product)),
        ("Serial number", of_inventory(|it| &it.serial)),
        ("BIOS", of_inventory(|it| &it.bios)),
        ("Kernel", of_inventory(|it| &it.kernel)),
        ("Hardware", inventory.map(hardware)),
        ("Test", node.plan.as_ref().map(test)),
        ("Length", node.seconds.map(duration)),
        ("Run", Some(run.clone())),
        ("Tested with", version.as_ref().map(|version| format!("rankwise {version}"))),
    ];
    facts.into_iter().filter_map(|(name, value)| Some((name, value?))).collect()
}

fn hardware(NodeInventory { processor, cores, memory_gib, gpus, .. }: &NodeInventory) -> String {
    let [cores, gpus] = [counted(*cores as usize, "core"), counted(*gpus as usize, "GPU")];
    format!("{processor}, {cores}, {memory_gib} GiB, {gpus}")
}

fn test(TestPlan { mode, stages, burn_seconds }: &TestPlan) -> String {
    if stages.is_empty() {
        return format!("{mode} check, without any load");
    }
    let stage = |stage: &Stage| match stage {
        Stage::Burn => format!("burn ({})", duration(*burn_seconds)),
        _ => stage.to_string(),
    };
    format!("{mode} check, with the stages {}", stages.iter().map(stage).format(", "))
}

fn identities_table(node: &NodeVerdict) -> Table {
    Table::of(node.parts.iter().filter(|it| it.part.kind != PartKind::Task))
        .text("part", |it| it.part.name.clone())
        .text("verdict", |it| it.verdict.to_string())
        .text("model", |it| it.part.model.clone())
        .text("serial number", |it| it.part.ras.serial.clone())
        .text("UUID", |it| it.part.uuid.clone())
        .text("driver", |it| it.part.ras.driver.clone())
        .text("VBIOS or firmware", |it| it.part.ras.vbios.clone().or(it.part.firmware.clone()))
        .prose("not tested", |it| it.part.untested.clone())
        .highlight(|it| it.verdict == Verdict::Fail)
        .caution(|it| it.verdict == Verdict::NotTested)
        .build()
        .without_empty_columns()
}

/// Makes the table of the error counters that are not zero.
fn counters_table(node: &NodeVerdict) -> Table {
    let parts = node.parts.iter().map(|it| &it.part);
    let counters = parts.flat_map(|part| part.error_counts.iter().map(move |it| (part, it)));
    Table::of(counters.filter(|(_, (_, count))| count.total > 0 || count.new > 0))
        .text("part", |(part, _)| part.name.clone())
        .text("error counter", |(_, (name, _))| (*name).clone())
        .number("total", |(_, (_, count))| count.total.to_string())
        .number("during the test", |(_, (_, count))| count.new.to_string())
        .caution(|(_, (_, count))| count.new > 0)
        .build()
}

/// Names the error counters that are zero on every part that has them.
fn zero_counters(node: &NodeVerdict) -> String {
    let counters = node.parts.iter().flat_map(|it| &it.part.error_counts);
    let by_name = counters.into_group_map().into_iter().sorted_by_key(|(name, _)| *name);
    let zero = by_name.filter(|(_, counts)| counts.iter().all(|it| it.total == 0 && it.new == 0));
    zero.map(|(name, _)| name).join(", ")
}
