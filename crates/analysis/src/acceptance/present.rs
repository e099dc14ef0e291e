//! The present state of a node, from all its checks. Silent corruption comes and goes, so a later
//! pass never hides an earlier failure. Nor does an earlier pass hide a test that has not worked since.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use itertools::Itertools;
use rankwise_model::check::{CheckMode, PartKind};
use rankwise_model::counted;
use rankwise_model::finding::{Code, Finding, Severity, Subject};

use super::history::RecordedCheck;
use super::node::{NodeFinding, NodeVerdict, PartVerdict, Verdict, part_order};
use crate::format::moment;

/// Merges the checks of one node, which are in the order of time.
pub(super) fn state(checks: &[RecordedCheck]) -> Option<NodeVerdict> {
    let (latest, earlier) = checks.split_last()?;
    let mut node = latest.node.clone();
    if earlier.is_empty() {
        return Some(node);
    }
    node.parts = present_parts(checks);
    if let Some(check) = checks.iter().rfind(|check| check.node.inventory.is_some()) {
        node.inventory.clone_from(&check.node.inventory);
        node.findings.clone_from(&check.node.findings);
    }
    add_hidden_failures(&mut node, checks);
    node.decide();
    Some(node)
}

/// What one check says about one part.
#[derive(Clone, Copy)]
struct PartResult<'a> {
    /// A job can have several tasks on a node, which all count as the same part.
    versions: &'a [PartVerdict],
    verdict: Verdict,
    mode: CheckMode,
    is_in_latest_check: bool,
    /// A later check has an inventory, and so has itself named all that it has left out.
    has_later_inventory: bool,
}

fn present_parts(checks: &[RecordedCheck]) -> Vec<PartVerdict> {
    let mut results_by_part = BTreeMap::<_, Vec<_>>::new();
    let mut has_later_inventory = false;
    for (age, RecordedCheck { node, .. }) in checks.iter().rev().enumerate() {
        for versions in node.parts.chunk_by(|a, b| part_order(&a.part, &b.part).is_eq()) {
            let part = &versions[0].part;
            results_by_part.entry((part.kind, &part.name)).or_default().push(PartResult {
                versions,
                verdict: versions.iter().map(|it| it.verdict).fold(Verdict::Pass, Verdict::max),
                mode: node.mode(),
                is_in_latest_check: age == 0,
                has_later_inventory,
            });
        }
        has_later_inventory |= node.inventory.is_some();
    }
    let mut shown = results_by_part.values().filter_map(|it| deciding_result(it)).collect_vec();
    if checks.last().is_some_and(|latest| has_silently_tested_nothing(&latest.node)) {
        shown.retain(|it| it.is_in_latest_check || it.verdict != Verdict::Pass);
    }
    shown.into_iter().flat_map(|it| it.versions).cloned().collect()
}

/// Checks for a node that is not tested although none of its parts says so, as when its check was
/// killed. The passes of earlier checks would make it pass.
fn has_silently_tested_nothing(node: &NodeVerdict) -> bool {
    node.verdict == Verdict::NotTested && node.parts.iter().all(|it| it.verdict == Verdict::Pass)
}

/// Chooses what a part is shown as, from its results with the latest first.
fn deciding_result<'a>(results: &[PartResult<'a>]) -> Option<PartResult<'a>> {
    let latest = *results.first()?;
    if latest.verdict != Verdict::NotTested {
        return Some(latest);
    }
    let last_test = results.iter().find(|it| it.verdict != Verdict::NotTested);
    if let Some(&failure) = last_test.filter(|it| it.verdict == Verdict::Fail) {
        return Some(failure);
    }
    // Jobs that each have some of a node's GPUs test the node together.
    let with_access = results.iter().find(|it| !it.versions[0].part.was_not_allocated());
    // A passive pass says nothing of a part that a later check was to put under load.
    let is_as_thorough = |it: &&PartResult| [CheckMode::Full, latest.mode].contains(&it.mode);
    let deciding = *with_access.filter(is_as_thorough).unwrap_or(&latest);
    // A part that has never been tested may only stand for a problem of its check, such as a silent rank.
    let is_outdated = match latest.versions[0].part.kind {
        PartKind::Task => !latest.is_in_latest_check,
        _ => latest.has_later_inventory && last_test.is_none(),
    };
    (!is_outdated).then_some(deciding)
}

/// Reports the earlier errors that the node no longer shows, once for each part.
fn add_hidden_failures(node: &mut NodeVerdict, checks: &[RecordedCheck]) {
    let part_name = |error: &NodeFinding| error.part.map(|part| (part.kind, part.name.clone()));
    let shown = errors(node).map(|error| (part_name(&error), error.finding.code)).collect_vec();
    let mut hidden = IndexMap::<_, Vec<_>>::new();
    for check in checks {
        let is_hidden = |it: &NodeFinding| !shown.contains(&(part_name(it), it.finding.code));
        for error in errors(&check.node).filter(is_hidden).unique_by(part_name) {
            hidden.entry(part_name(&error)).or_default().push((check, error.finding));
        }
    }
    for (name, failures) in hidden {
        let (check, error) = failures[failures.len() - 1];
        let finding = failed_earlier(check, error, failures.len(), checks.len());
        let mut parts = node.parts.iter_mut().map(|it| &mut it.part);
        match parts.find(|part| name == Some((part.kind, part.name.clone()))) {
            Some(part) => part.findings.push(finding),
            None => node.findings.push(finding),
        }
    }
}

fn errors(node: &NodeVerdict) -> impl Iterator<Item = NodeFinding<'_>> {
    node.all_findings().filter(|it| it.finding.severity == Severity::Error)
}

fn failed_earlier(last: &RecordedCheck, error: &Finding, failures: usize, of: usize) -> Finding {
    let time = last.started.map(|time| format!(" at {} UTC", moment(time))).unwrap_or_default();
    let what = error.subject.entities().iter().map(|it| format!("{it}: ")).join("");
    let message = format!(
        "it failed {failures} of the node's {}, {}in {}{time} with {} ({what}{})",
        counted(of, "check"),
        if failures > 1 { "most recently " } else { "" },
        last.run,
        error.code,
        error.message
    );
    let advice = "A fault may come and go, so a later pass does not clear it. Once the node has \
                  been repaired, leave the older runs out of the report.";
    Finding::new(Severity::Error, Code::FailedEarlier, Subject::default(), message, advice)
}
