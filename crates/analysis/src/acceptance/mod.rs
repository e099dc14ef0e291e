//! Gives every part of every node a verdict: pass, fail or not tested.
//!
//! No table of known hardware is needed. A part is compared with its own limits, with the other
//! parts of its model, and with the user's expectations.

mod expectations;
mod history;
#[cfg(test)]
mod history_tests;
mod inventory;
mod node;
mod pcie;
mod present;
mod ras;
mod rates;
mod rules;
#[cfg(test)]
mod tests;

use std::cmp::Reverse;

pub use history::{RecordedCheck, RunChecks};
use itertools::Itertools;
pub use node::{NodeFinding, NodeVerdict, PartVerdict, Verdict};
use rankwise_model::check::{Expectations, NodeCheck};
use rankwise_model::finding::{Code, Entity, Finding, Severity};
use rankwise_model::hardware::HostList;
use serde::Serialize;

#[derive(Debug, Serialize)]
pub struct Acceptance {
    pub nodes: Vec<NodeVerdict>,
    /// The nodes that failed, as a host list.
    pub exclude: String,
    /// The nodes that were not fully tested, as a host list.
    pub not_tested: String,
    /// Each check of each node, ordered by node and then by time, if they come from records.
    #[serde(skip)]
    pub history: Vec<RecordedCheck>,
}

impl Acceptance {
    /// Judges the checks of one run.
    pub fn judge(checks: impl IntoIterator<Item = NodeCheck>) -> Self {
        let mut nodes = rules::merge_by_host(checks);
        rules::apply(&mut nodes);
        Self::new(nodes, Vec::new())
    }

    /// Judges the checks of several runs. A node that has failed any of them has failed.
    pub fn judge_runs(runs: Vec<RunChecks>) -> Self {
        let history = history::judge(runs);
        let nodes = history::by_node(&history).filter_map(present::state).collect();
        Self::new(nodes, history)
    }

    fn new(nodes: Vec<NodeVerdict>, history: Vec<RecordedCheck>) -> Self {
        let hosts = |verdict| {
            let hosts = nodes.iter().filter(|node| node.verdict == verdict).map(|node| &node.host);
            hosts.collect::<HostList>().to_string()
        };
        Self {
            exclude: hosts(Verdict::Fail),
            not_tested: hosts(Verdict::NotTested),
            nodes,
            history,
        }
    }

    /// Returns the checks of each node, in the order of `nodes`.
    pub fn history_by_node(&self) -> impl Iterator<Item = &[RecordedCheck]> {
        history::by_node(&self.history)
    }

    pub fn parts(&self) -> impl Iterator<Item = (&NodeVerdict, &PartVerdict)> + Clone {
        self.nodes.iter().flat_map(|node| node.parts.iter().map(move |part| (node, part)))
    }

    pub fn is_passed(&self) -> bool {
        self.exclude.is_empty() && !self.has_tested_nothing()
    }

    fn has_tested_nothing(&self) -> bool {
        let has_gpus = self.nodes.iter().any(NodeVerdict::has_gpus);
        !self.nodes.iter().any(|node| node.has_tested_something(has_gpus))
    }

    /// Returns the findings with their hosts and parts, the most severe first.
    pub fn findings(&self) -> Vec<Finding> {
        let mut findings = Vec::new();
        for node in &self.nodes {
            findings.extend(node.all_findings().map(|it| it.with_part().on_host(&node.host)));
        }
        if !self.not_tested.is_empty() {
            findings.push(self.not_tested_finding());
        }
        findings.sort_by_key(|finding| Reverse(finding.severity));
        findings
    }

    fn not_tested_finding(&self) -> Finding {
        let parts = self.parts().filter(|(node, _)| node.verdict == Verdict::NotTested);
        let reasons =
            parts.filter_map(|(_, it)| it.part.untested.as_ref()).unique().take(3).join("; ");
        let (severity, code) = if self.has_tested_nothing() {
            (Severity::Error, Code::NothingMeasured)
        } else {
            (Severity::Warning, Code::NotTested)
        };
        let reasons = if reasons.is_empty() { "no stage had anything to test" } else { &reasons };
        let message = format!("the test is incomplete ({reasons})");
        let advice = "A node passes only when all its parts have been tested. Remove the cause, and test it again.";
        Finding::new(severity, code, Entity::HostList(self.not_tested.clone()), message, advice)
    }

    /// Returns what other nodes must have and reach to match these, provided that all have passed.
    pub fn as_expectations(&self) -> Option<Expectations> {
        expectations::from_nodes(&self.nodes)
    }
}
