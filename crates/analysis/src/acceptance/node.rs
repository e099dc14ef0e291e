//! One node and its parts, to which the rules add their findings.

use std::cmp::Ordering;
use std::collections::HashSet;

use itertools::Itertools;
use jiff::Timestamp;
use rankwise_model::check::{
    CheckMode, Expectations, NodeCheck, NodeInventory, Part, PartKind, Stage, TestPlan,
};
use rankwise_model::finding::{Entity, Finding, Severity, Subject};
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

#[derive(Debug, Clone, Serialize)]
pub struct NodeVerdict {
    pub host: String,
    pub verdict: Verdict,
    pub plan: Option<TestPlan>,
    pub started: Option<Timestamp>,
    /// The time from the start of the node's first process to the end of its last.
    pub seconds: Option<f64>,
    #[serde(rename = "fittings")]
    pub inventory: Option<NodeInventory>,
    /// The findings that belong to no single part.
    pub findings: Vec<Finding>,
    pub parts: Vec<PartVerdict>,
    #[serde(skip)]
    pub(super) expected: Expectations,
}

#[derive(Debug, Clone, Serialize)]
pub struct PartVerdict {
    pub verdict: Verdict,
    #[serde(flatten)]
    pub part: Part,
}

/// A finding, with the part that it is about unless it is about the whole node.
#[derive(Debug, Clone, Copy)]
pub struct NodeFinding<'a> {
    pub part: Option<&'a Part>,
    pub finding: &'a Finding,
}

impl NodeFinding<'_> {
    /// Returns the finding with its part in the subject.
    pub fn with_part(self) -> Finding {
        let part = self.part.map(|part| Entity::Part(part.name.clone()));
        self.finding.clone().within(Subject::from_iter(part))
    }
}

impl NodeVerdict {
    /// Merges what the processes of one run found on a node. One may have tested what another did not.
    pub(super) fn new(host: String, mut checks: Vec<NodeCheck>) -> Self {
        resolve_start_marks(&mut checks);
        checks.sort_by_key(|check| (check.inventory.is_none(), check.plan.is_none()));
        let started = checks.iter().filter_map(|check| check.started).min();
        let end = |check: &NodeCheck| {
            Some(check.started?.duration_since(started?).as_secs_f64() + check.seconds?)
        };
        let seconds = checks.iter().filter_map(end).reduce(f64::max);
        let parts = merge_parts(checks.iter_mut().flat_map(|it| it.parts.drain(..)).collect());
        let NodeCheck { inventory, expected, plan, .. } =
            checks.into_iter().next().unwrap_or_default();
        let verdict = Verdict::NotTested;
        let findings = Vec::new();
        Self { host, verdict, plan, started, seconds, inventory, findings, parts, expected }
    }

    /// Returns the mode of the check. Release 0.1.0 recorded no plan, and had only the full one.
    pub fn mode(&self) -> CheckMode {
        self.plan.as_ref().map_or(CheckMode::Full, |plan| plan.mode)
    }

    /// Checks that this is only the outcome of a job's task, or of a rank that gave no result.
    pub fn is_only_task(&self) -> bool {
        self.inventory.is_none() && self.parts.iter().all(|it| it.part.kind == PartKind::Task)
    }

    /// Lists the parts' findings, and then the node's own.
    pub fn all_findings(&self) -> impl Iterator<Item = NodeFinding<'_>> {
        let of_parts = self.parts.iter().flat_map(|PartVerdict { part, .. }| {
            part.findings.iter().map(move |finding| NodeFinding { part: Some(part), finding })
        });
        of_parts.chain(self.findings.iter().map(|finding| NodeFinding { part: None, finding }))
    }

    pub(super) fn has_gpus(&self) -> bool {
        self.parts.iter().any(|it| it.part.kind == PartKind::Gpu)
    }

    /// Checks that some part has had the test that was asked for. What is only read counts only in
    /// a check without stages. Where there are GPUs, the CPU alone does not count, and neither do
    /// the network and the storage unless nothing else was asked for.
    pub(super) fn has_tested_something(&self, has_gpus: bool) -> bool {
        let asks_only_for = |stages: &[Stage]| {
            let plan = self.plan.as_ref();
            plan.is_some_and(|plan| plan.stages.iter().all(|stage| stages.contains(stage)))
        };
        let loads_no_gpu = asks_only_for(&[Stage::Network, Stage::Storage]);
        let mut tested = self.parts.iter().filter(|it| it.verdict != Verdict::NotTested);
        tested.any(|it| match it.part.kind {
            _ if asks_only_for(&[]) => true,
            PartKind::Gpu => !loads_no_gpu,
            PartKind::Interconnect | PartKind::Task => true,
            PartKind::Cpu => !has_gpus,
            PartKind::Network | PartKind::Storage => !has_gpus || loads_no_gpu,
            PartKind::Port | PartKind::System => false,
        })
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
        let own = if has_error(&self.findings) {
            Verdict::Fail
        } else if self.has_tested_something(self.has_gpus()) {
            Verdict::Pass
        } else {
            Verdict::NotTested
        };
        self.verdict = self.parts.iter().map(|part| part.verdict).fold(own, Verdict::max);
    }
}

/// Drops the marks of a check's start if a result has followed, and else leaves the node untested.
fn resolve_start_marks(checks: &mut Vec<NodeCheck>) {
    if !checks.iter().all(NodeCheck::is_start_mark) {
        checks.retain(|check| !check.is_start_mark());
    } else if let Some(mark) = checks.first_mut() {
        let untested = Some("the check is still running, or was killed".to_owned());
        let name = "check".to_owned();
        mark.parts.push(Part { kind: PartKind::Task, name, untested, ..Part::default() });
    }
}

/// Sorts the parts, and drops the mentions of those that another process has tested.
fn merge_parts(mut parts: Vec<Part>) -> Vec<PartVerdict> {
    join_system_parts(&mut parts);
    let has_outcome = |part: &Part| part.untested.is_none() || has_error(&part.findings);
    let tested = parts.iter().filter(|part| has_outcome(part));
    let tested: HashSet<_> = tested.map(|part| (part.kind, part.name.clone())).collect();
    // An unfinished task says nothing new about a node whose devices have been tested.
    let is_node_tested =
        tested.iter().any(|(kind, _)| matches!(kind, PartKind::Gpu | PartKind::Cpu));
    parts.retain(|part| {
        let is_tested_elsewhere = tested.contains(&(part.kind, part.name.clone()))
            || part.kind == PartKind::Task && is_node_tested;
        has_outcome(part) || !is_tested_elsewhere
    });
    parts.sort_by(part_order);
    parts.dedup();
    parts.into_iter().map(|part| PartVerdict { verdict: Verdict::NotTested, part }).collect()
}

/// The test of the network adds to what is known of the system, and does not repeat it.
fn join_system_parts(parts: &mut Vec<Part>) {
    let system = Part::system();
    let reports = parts.extract_if(.., |part| part_order(part, &system).is_eq());
    let joined = reports.reduce(|mut joined, more| {
        joined.findings.extend(more.findings);
        joined.untested = joined.untested.or(more.untested);
        joined.untested_checks.extend(more.untested_checks);
        joined
    });
    parts.extend(joined);
}

/// Orders parts as they are shown. It also tells whether two are the same part of a node.
pub(super) fn part_order(one: &Part, other: &Part) -> Ordering {
    (one.kind, &one.name).cmp(&(other.kind, &other.name))
}

/// Puts `n9` before `n10`.
pub(super) fn host_order(one: &str, other: &str) -> Ordering {
    (one.len(), one).cmp(&(other.len(), other))
}

pub(super) fn has_error(findings: &[Finding]) -> bool {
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
