//! The present state of a node, from all its checks. Silent corruption comes and goes, so a later
//! pass never hides an earlier failure.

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
    for check in earlier.iter().rev() {
        fill_in(&mut node, &check.node);
    }
    node.parts.sort_by(|a, b| part_order(&a.part, &b.part));
    add_hidden_failures(&mut node, checks);
    node.decide();
    Some(node)
}

/// Adds what an earlier check has tested and the later ones have not.
fn fill_in(node: &mut NodeVerdict, earlier: &NodeVerdict) {
    // A passive pass says nothing of a part that a later check could not put under load.
    let is_as_thorough = [CheckMode::Full, node.mode()].contains(&earlier.mode());
    for versions in earlier.parts.chunk_by(|a, b| part_order(&a.part, &b.part).is_eq()) {
        let part = &versions[0].part;
        let is_same = |other: &PartVerdict| part_order(part, &other.part).is_eq();
        let is_tested = |it: &PartVerdict| it.verdict != Verdict::NotTested;
        let is_needed = if versions.iter().any(is_tested) {
            !node.parts.iter().any(|it| is_same(it) && (is_tested(it) || !is_as_thorough))
        } else {
            // A later check with an inventory has itself named all that it has left out.
            let is_outdated = node.inventory.is_some() || part.kind == PartKind::Task;
            !is_outdated && !node.parts.iter().any(is_same)
        };
        if is_needed {
            node.parts.retain(|it| !is_same(it));
            node.parts.extend_from_slice(versions);
        }
    }
    if node.inventory.is_none() && earlier.inventory.is_some() {
        node.inventory.clone_from(&earlier.inventory);
        node.findings.clone_from(&earlier.findings);
    }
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
