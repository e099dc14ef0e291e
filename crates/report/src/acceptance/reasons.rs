//! Says in a few words why a part or a node has its verdict.

use std::cmp::Reverse;

use indexmap::IndexMap;
use itertools::Itertools;
use rankwise_analysis::format::first_few;
use rankwise_analysis::{NodeVerdict, PartVerdict, Verdict};
use rankwise_model::check::{Part, PartKind};
use rankwise_model::finding::Severity;

/// Lists the codes of a part's errors and warnings, and why it was not tested.
pub(super) fn part_reasons(PartVerdict { verdict, part }: &PartVerdict) -> String {
    let serious = part.findings.iter().filter(|finding| finding.severity > Severity::Info);
    let serious = serious.sorted_by_key(|finding| Reverse(finding.severity));
    let mut reasons = serious.map(|finding| finding.code.to_string()).unique().collect_vec();
    if *verdict == Verdict::NotTested {
        reasons.extend(part.untested.clone());
    }
    reasons.join(", ")
}

/// Lists the errors of a node that has failed, why one was not tested, or else its warnings. Each
/// names its part, as in "wrong-result (0000:07:00.0), missing-part".
pub(super) fn node_reasons(node: &NodeVerdict) -> String {
    let mut parts_by_reason = IndexMap::<_, Vec<&Part>>::new();
    if node.verdict == Verdict::NotTested {
        for PartVerdict { part, .. } in &node.parts {
            if let Some(reason) = &part.untested {
                parts_by_reason.entry(reason.clone()).or_default().push(part);
            }
        }
    } else {
        let severity =
            if node.verdict == Verdict::Fail { Severity::Error } else { Severity::Warning };
        for found in node.all_findings().filter(|it| it.finding.severity == severity) {
            parts_by_reason.entry(found.finding.code.to_string()).or_default().extend(found.part);
        }
    }
    first_few(parts_by_reason.into_iter().map(|(reason, parts)| {
        let named = parts.iter().filter(|part| part.kind != PartKind::Task);
        match named.map(|part| &part.name).unique().collect_vec()[..] {
            [] => reason,
            [only] => format!("{reason} ({only})"),
            ref several => format!("{reason} ({} parts)", several.len()),
        }
    }))
}
