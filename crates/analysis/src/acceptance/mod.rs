//! Gives every part of every node a verdict: pass, fail or not tested.
//!
//! No table of known hardware is needed. A part is compared with its own limits, with the other
//! parts of its model, and with the user's expectations.

mod expectations;
mod inventory;
mod node;
mod ras;
mod rates;
#[cfg(test)]
mod tests;

use std::cmp::Reverse;

use itertools::Itertools;
pub use node::{NodeVerdict, PartVerdict, Verdict};
use rankwise_model::check::{Expectations, NodeCheck, PartKind};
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
}

impl Acceptance {
    pub fn judge(checks: impl IntoIterator<Item = NodeCheck>) -> Self {
        let by_host = checks.into_iter().into_group_map_by(|check| check.host.clone());
        let mut nodes =
            by_host.into_iter().map(|(host, checks)| NodeVerdict::new(host, checks)).collect_vec();
        nodes.sort_by_key(|node| (node.host.len(), node.host.clone()));
        rates::judge(&mut nodes);
        ras::judge(&mut nodes);
        inventory::judge(&mut nodes);
        for node in &mut nodes {
            node.decide();
        }
        let hosts = |verdict| {
            let hosts = nodes.iter().filter(|node| node.verdict == verdict).map(|node| &node.host);
            hosts.collect::<HostList>().to_string()
        };
        Self { exclude: hosts(Verdict::Fail), not_tested: hosts(Verdict::NotTested), nodes }
    }

    pub fn parts(&self) -> impl Iterator<Item = (&NodeVerdict, &PartVerdict)> + Clone {
        self.nodes.iter().flat_map(|node| node.parts.iter().map(move |part| (node, part)))
    }

    pub fn is_passed(&self) -> bool {
        self.exclude.is_empty() && !self.has_tested_nothing()
    }

    /// Checks that no part was tested. Where there are GPUs, a test of the CPU alone does not count.
    fn has_tested_nothing(&self) -> bool {
        let has_gpus = self.parts().any(|(_, it)| it.part.kind == PartKind::Gpu);
        self.parts().all(|(_, PartVerdict { verdict, part })| {
            *verdict == Verdict::NotTested || (has_gpus && part.kind == PartKind::Cpu)
        })
    }

    /// Returns the findings with their hosts and parts, the most severe first.
    pub fn findings(&self) -> Vec<Finding> {
        let mut findings = Vec::new();
        for (node, PartVerdict { part, .. }) in self.parts() {
            let outer = [Entity::Host(node.host.clone()), Entity::Part(part.name.clone())];
            findings.extend(part.findings.iter().map(|it| it.clone().within(outer.clone())));
        }
        for node in &self.nodes {
            findings.extend(node.findings.iter().map(|it| it.clone().on_host(&node.host)));
        }
        if !self.not_tested.is_empty() {
            findings.push(self.not_tested_finding());
        }
        findings.sort_by_key(|finding| Reverse(finding.severity));
        findings
    }

    fn not_tested_finding(&self) -> Finding {
        let parts = self.parts().filter(|(node, _)| node.verdict == Verdict::NotTested);
        let reasons = parts.filter_map(|(_, it)| it.part.untested.as_ref()).unique().take(3);
        let (severity, code) = if self.has_tested_nothing() {
            (Severity::Error, Code::NothingMeasured)
        } else {
            (Severity::Warning, Code::NotTested)
        };
        let message = format!("the test is incomplete ({})", reasons.format("; "));
        let advice = "A node passes only when all its parts have been tested. Remove the cause, and test it again.";
        Finding::new(severity, code, Entity::HostList(self.not_tested.clone()), message, advice)
    }

    /// Returns what other nodes must have and reach to match these, provided that all have passed.
    pub fn as_expectations(&self) -> Option<Expectations> {
        expectations::from_nodes(&self.nodes)
    }
}
