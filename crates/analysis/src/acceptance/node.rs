//! One node and its parts, to which the rules add their findings.

use itertools::Itertools;
use rankwise_model::check::{Expectations, NodeCheck, NodeInventory, Part, PartKind};
use rankwise_model::finding::{Finding, Severity};
use serde::Serialize;

/// The outcome of a test, from the best to the worst.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "lowercase")]
pub enum Verdict {
    Pass,
    #[strum(to_string = "not tested")]
    NotTested,
    #[strum(to_string = "FAIL")]
    Fail,
}

#[derive(Debug, Serialize)]
pub struct NodeVerdict {
    pub host: String,
    pub verdict: Verdict,
    #[serde(rename = "fittings")]
    pub(super) inventory: Option<NodeInventory>,
    /// The findings that belong to no single part.
    pub(super) findings: Vec<Finding>,
    pub parts: Vec<PartVerdict>,
    #[serde(skip)]
    pub(super) expected: Expectations,
}

#[derive(Debug, Serialize)]
pub struct PartVerdict {
    pub verdict: Verdict,
    #[serde(flatten)]
    pub part: Part,
}

impl NodeVerdict {
    /// Merges the checks of one node. One process, or one run, may have tested what another did not.
    pub(super) fn new(host: String, checks: Vec<NodeCheck>) -> Self {
        let inventory = checks.iter().find_map(|check| check.inventory.clone());
        let main_check = checks.iter().max_by_key(|check| check.inventory.is_some());
        let expected = main_check.map(|check| check.expected.clone()).unwrap_or_default();
        let all = checks.into_iter().flat_map(|check| check.parts).collect_vec();
        let has_outcome = |part: &Part| part.untested.is_none() || has_error(&part.findings);
        let is_tested_elsewhere = |part: &Part| {
            let mut tested = all.iter().filter(|other| has_outcome(other));
            tested.any(|other| other.name == part.name || part.kind == PartKind::Task)
        };
        let parts = all
            .iter()
            .filter(|part| has_outcome(part) || !is_tested_elsewhere(part))
            .sorted_by_key(|part| (part.kind != PartKind::Gpu, &part.name))
            .dedup()
            .map(|part| PartVerdict { verdict: Verdict::NotTested, part: part.clone() })
            .collect();
        Self { host, verdict: Verdict::NotTested, inventory, findings: Vec::new(), parts, expected }
    }

    /// Sets the verdicts, once all rules have added their findings.
    pub(super) fn decide(&mut self) {
        for PartVerdict { verdict, part } in &mut self.parts {
            *verdict = if has_error(&part.findings) {
                Verdict::Fail
            } else if part.untested.is_some() {
                Verdict::NotTested
            } else {
                Verdict::Pass
            };
        }
        let worst = self.parts.iter().map(|part| part.verdict).max().unwrap_or(Verdict::NotTested);
        self.verdict = if has_error(&self.findings) { Verdict::Fail } else { worst };
    }
}

fn has_error(findings: &[Finding]) -> bool {
    findings.iter().any(|finding| finding.severity == Severity::Error)
}

pub(super) fn all_parts(nodes: &[NodeVerdict]) -> impl Iterator<Item = &Part> {
    nodes.iter().flat_map(|node| &node.parts).map(|it| &it.part)
}

/// The properties that parts must share to be compared with each other.
#[derive(PartialEq, Eq, Hash)]
pub(super) struct PartModel {
    kind: PartKind,
    model: String,
    units: u32,
}

impl PartModel {
    pub(super) fn of(part: &Part) -> Self {
        Self { kind: part.kind, model: part.model.clone(), units: part.units }
    }
}

/// Returns the median of whole numbers, which for an even count is the higher of the middle two.
pub(super) fn upper_median(counts: impl Iterator<Item = u32>) -> u32 {
    let sorted = counts.sorted().collect_vec();
    sorted.get(sorted.len() / 2).copied().unwrap_or(0)
}
