//! Pass, fail or not tested, for every part of every node. Nothing here needs a table of known
//! hardware: a part is held against its own limits, against its like, and against what is expected.

mod expectations;
mod inventory;
mod ras;
mod rates;
#[cfg(test)]
mod tests;

use std::cmp::Reverse;

use itertools::Itertools;
use rankwise_model::check::{Expectations, NodeCheck, NodeInventory, Part, PartKind};
use rankwise_model::finding::{Code, Finding, Severity};
use rankwise_model::hardware::HostList;
use serde::Serialize;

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
pub struct Acceptance {
    pub nodes: Vec<NodeVerdict>,
    /// The nodes that failed, as a host list.
    pub exclude: String,
    /// The nodes that were not fully tested, as a host list.
    pub not_tested: String,
}

#[derive(Debug, Serialize)]
pub struct NodeVerdict {
    pub host: String,
    pub verdict: Verdict,
    fittings: Option<NodeInventory>,
    /// Those that are about no one part.
    findings: Vec<Finding>,
    pub parts: Vec<PartVerdict>,
    #[serde(skip)]
    expected: Expectations,
}

#[derive(Debug, Serialize)]
pub struct PartVerdict {
    pub verdict: Verdict,
    #[serde(flatten)]
    pub part: Part,
}

impl Acceptance {
    pub fn judge(node_checks: impl IntoIterator<Item = NodeCheck>) -> Self {
        let by_host = node_checks.into_iter().into_group_map_by(|checkup| checkup.host.clone());
        let mut nodes = by_host
            .into_iter()
            .map(NodeVerdict::merged)
            .sorted_by_key(|node| (node.host.len(), node.host.clone()))
            .collect_vec();
        rates::judge(&mut nodes);
        ras::judge(&mut nodes);
        inventory::judge(&mut nodes);
        nodes.iter_mut().for_each(NodeVerdict::grade);
        let hosts = |grade| {
            nodes
                .iter()
                .filter(|node| node.verdict == grade)
                .map(|node| &node.host)
                .collect::<HostList>()
                .to_string()
        };
        Self { exclude: hosts(Verdict::Fail), not_tested: hosts(Verdict::NotTested), nodes }
    }

    pub fn parts(&self) -> impl Iterator<Item = (&NodeVerdict, &PartVerdict)> + Clone {
        self.nodes.iter().flat_map(|node| node.parts.iter().map(move |part| (node, part)))
    }

    /// Where there are GPUs, a test of the CPU alone has not done its job.
    fn has_tested_nothing(&self) -> bool {
        let has_gpus = self.parts().any(|(_, own)| own.part.kind == PartKind::Gpu);
        self.parts().all(|(_, own)| {
            own.verdict == Verdict::NotTested || has_gpus && own.part.kind == PartKind::Cpu
        })
    }

    pub fn is_passed(&self) -> bool {
        self.exclude.is_empty() && !self.has_tested_nothing()
    }

    /// The gravest first, each with its host and its part.
    pub fn findings(&self) -> Vec<Finding> {
        let about = |whole: String| {
            move |finding: &Finding| Finding {
                subject: format!("{whole} {}", finding.subject).trim().into(),
                ..finding.clone()
            }
        };
        let of_nodes =
            self.nodes.iter().flat_map(|node| node.findings.iter().map(about(node.host.clone())));
        let of_parts = self.parts().flat_map(|(node, own)| {
            own.part.findings.iter().map(about(format!("{} {}", node.host, own.part.name)))
        });
        let untested = (!self.not_tested.is_empty()).then(|| {
            let reasons = self
                .parts()
                .filter(|(node, _)| node.verdict == Verdict::NotTested)
                .filter_map(|(_, own)| own.part.untested.as_ref());
            let (severity, code) = if self.has_tested_nothing() {
                (Severity::Error, Code::NothingMeasured)
            } else {
                (Severity::Warning, Code::NotTested)
            };
            Finding::new(
                severity,
                code,
                &self.not_tested,
                reasons.unique().take(3).join("; "),
                "What was not tested has not passed.",
            )
        });
        of_parts
            .chain(of_nodes)
            .chain(untested)
            .sorted_by_key(|finding| Reverse(finding.severity))
            .collect()
    }
}

impl NodeVerdict {
    fn merged((host, node_checks): (String, Vec<NodeCheck>)) -> Self {
        let fittings = node_checks.iter().find_map(|checkup| checkup.fittings.clone());
        let expected = node_checks
            .iter()
            .max_by_key(|checkup| checkup.fittings.is_some())
            .map(|checkup| checkup.expected.clone());
        let all = node_checks.into_iter().flat_map(|checkup| checkup.parts).collect_vec();
        let is_blank = |part: &Part| {
            part.untested.is_some()
                && part.findings.iter().all(|finding| finding.severity < Severity::Error)
        };
        // One process, or one run, may have tested what another did not.
        let is_covered = |part: &Part| {
            is_blank(part)
                && all.iter().any(|other| {
                    !is_blank(other) && (other.name == part.name || part.kind == PartKind::Task)
                })
        };
        let parts = all
            .iter()
            .filter(|part| !is_covered(part))
            .sorted_by_key(|part| (part.kind != PartKind::Gpu, &part.name))
            .dedup();
        Self {
            host,
            verdict: Verdict::NotTested,
            fittings,
            findings: Vec::new(),
            parts: parts
                .map(|part| PartVerdict { verdict: Verdict::NotTested, part: part.clone() })
                .collect(),
            expected: expected.unwrap_or_default(),
        }
    }

    fn grade(&mut self) {
        let fails = |findings: &[Finding]| {
            findings.iter().any(|finding| finding.severity == Severity::Error)
        };
        for PartVerdict { verdict, part } in &mut self.parts {
            *verdict = match part.untested {
                _ if fails(&part.findings) => Verdict::Fail,
                Some(_) => Verdict::NotTested,
                None => Verdict::Pass,
            };
        }
        let worst = self.parts.iter().map(|own| own.verdict).max().unwrap_or(Verdict::NotTested);
        self.verdict = if fails(&self.findings) { Verdict::Fail } else { worst };
    }
}

/// What makes parts alike.
fn likeness(part: &Part) -> (PartKind, String, u32) {
    (part.kind, part.model.clone(), part.units)
}

/// The higher one, of an even count.
fn middle(counts: &[u32]) -> u32 {
    counts.iter().copied().sorted().nth(counts.len() / 2).unwrap_or(0)
}
