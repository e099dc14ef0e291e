//! The verdicts as a table, and in short.

use itertools::Itertools;
use rankwise_analysis::format::rate;
use rankwise_analysis::{Acceptance, PartVerdict, Verdict};
use rankwise_model::check::CheckMetric;
use rankwise_model::finding::Severity;
use rankwise_model::telemetry::Conditions;
use strum::VariantArray;

use crate::table::Sheet;

/// Of more parts, only those that need a look are listed.
const FEW_PARTS: usize = 72;

pub fn acceptance_text(acceptance: &Acceptance) -> String {
    let lines = acceptance_summary(acceptance).into_iter().map(|line| line + "\n").collect();
    [acceptance_sheet(acceptance).plain(), lines]
        .into_iter()
        .filter(|text| !text.is_empty())
        .join("\n")
}

pub(crate) fn acceptance_summary(acceptance: &Acceptance) -> Vec<String> {
    let counts = acceptance.nodes.iter().counts_by(|node| node.verdict);
    let counts =
        counts.into_iter().sorted().map(|(grade, count)| format!("{count} {grade}")).join(", ");
    let lists = [("Not tested: ", &acceptance.not_tested), ("--exclude=", &acceptance.exclude)];
    let lists = lists
        .into_iter()
        .filter(|(_, hosts)| !hosts.is_empty())
        .map(|(start, hosts)| format!("{start}{hosts}"));
    [format!("Nodes: {counts}")].into_iter().chain(lists).collect()
}

pub(crate) fn acceptance_sheet(acceptance: &Acceptance) -> Sheet {
    let has_few = acceptance.parts().count() <= FEW_PARTS;
    let shown = acceptance
        .parts()
        .filter(|(_, own)| has_few || own.verdict != Verdict::Pass || why(own).is_some())
        .collect_vec();
    let (mut sheet, parts) = (Sheet::default(), || shown.iter().map(|(_, own)| &own.part));
    sheet.text("node", shown.iter().map(|(node, _)| Some(node.host.clone())));
    sheet.text("part", parts().map(|part| Some(part.name.clone())));
    sheet.text("verdict", shown.iter().map(|(_, own)| Some(own.verdict.to_string())));
    sheet.numbers("memory", parts().map(|part| part.tested_memory.clone()));
    for gauge in CheckMetric::VARIANTS {
        sheet.numbers(
            &gauge.to_string(),
            parts().map(|part| Some(rate(part.ratings.get(gauge)?.value))),
        );
    }
    let during = |read: fn(&Conditions) -> Option<f64>| {
        parts().map(move |part| Some((read(part.during_burn.as_ref()?)?, part)))
    };
    let of_limit =
        |limit: Option<f64>| limit.map(|watts| format!("/{watts:.0}")).unwrap_or_default();
    sheet.numbers(
        "W",
        during(|burn| burn.power_w).map(|cell| {
            cell.map(|(watts, part)| format!("{watts:.0}{}", of_limit(part.service.power_limit_w)))
        }),
    );
    sheet.numbers(
        "C",
        during(|burn| burn.temperature_c)
            .map(|cell| cell.map(|(degrees, _)| format!("{degrees:.0}"))),
    );
    sheet.text("why", shown.iter().map(|(_, own)| why(own)));
    sheet
}

fn why(PartVerdict { verdict, part }: &PartVerdict) -> Option<String> {
    let codes = part
        .findings
        .iter()
        .filter(|finding| finding.severity > Severity::Info)
        .map(|finding| finding.code.to_string());
    let untested = part.untested.clone().filter(|_| *verdict == Verdict::NotTested);
    Some(codes.unique().chain(untested).join(", ")).filter(|why| !why.is_empty())
}
