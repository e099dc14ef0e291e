//! The verdicts of `check`, as a table and a summary.

use itertools::Itertools;
use rankwise_analysis::format::rate;
use rankwise_analysis::{Acceptance, PartVerdict, Verdict};
use rankwise_model::check::{CheckMetric, Part};
use rankwise_model::finding::Severity;
use strum::VariantArray;

use crate::table::Table;

/// With more parts than this, the table leaves out those that passed without a warning.
const MAX_PARTS_IN_FULL: usize = 72;

pub fn acceptance_text(acceptance: &Acceptance) -> String {
    let table = acceptance_table(acceptance).to_text();
    let gap = if table.is_empty() { "" } else { "\n" };
    format!("{table}{gap}{}\n", acceptance_summary(acceptance).join("\n"))
}

/// Returns the lines below the table. The last has the failed nodes as a flag for Slurm.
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

pub(crate) fn acceptance_table(acceptance: &Acceptance) -> Table {
    let shows_all = acceptance.parts().count() <= MAX_PARTS_IN_FULL;
    let rows = acceptance.parts().filter(|(_, judged)| {
        shows_all || judged.verdict != Verdict::Pass || !reasons(judged).is_empty()
    });
    let mut table = Table::of(rows)
        .text("node", |(node, _)| node.host.clone())
        .text("part", |(_, judged)| judged.part.name.clone())
        .text("verdict", |(_, judged)| judged.verdict.to_string())
        .number("memory tested", |(_, judged)| judged.part.tested_memory.clone());
    for metric in CheckMetric::VARIANTS {
        table = table
            .number(&metric.to_string(), |(_, judged)| {
                Some(rate(judged.part.ratings.get(metric)?.value))
            })
            .explain(&format!("in {}", metric.unit()));
    }
    table
        .number("power/limit", |(_, judged)| burn_power(&judged.part))
        .explain("during the burn test")
        .number("temp", |(_, judged)| {
            Some(format!("{:.0} C", judged.part.during_burn.as_ref()?.temperature_c?))
        })
        .text("reason", |(_, judged)| reasons(judged))
        .build()
        .without_empty_columns()
}

fn burn_power(part: &Part) -> Option<String> {
    let watts = part.during_burn.as_ref()?.power_w?;
    Some(match part.ras.power_limit_w {
        Some(limit) => format!("{watts:.0}/{limit:.0} W"),
        None => format!("{watts:.0} W"),
    })
}

/// Lists the codes of a part's warnings and errors, and why it was not tested.
fn reasons(PartVerdict { verdict, part }: &PartVerdict) -> String {
    let serious = part.findings.iter().filter(|finding| finding.severity > Severity::Info);
    let mut reasons = serious.map(|finding| finding.code.to_string()).unique().collect_vec();
    if *verdict == Verdict::NotTested {
        reasons.extend(part.untested.clone());
    }
    reasons.join(", ")
}
