//! Judges each check of each node over time.
//!
//! The checks of one mode fall into rounds, each with the latest check of every node. A part is
//! judged in the first round in which another node has one like it, and never against its own past.
//! So nodes that were tested apart are judged together, and no later round changes a verdict.

use std::collections::{BTreeMap, HashMap, HashSet};

use itertools::Itertools;
use jiff::Timestamp;
use rankwise_model::check::{NodeCheck, Part};

use super::inventory::node_type;
use super::node::{NodeVerdict, PartModel, Verdict, has_error, host_order};
use super::rules;

/// What one run has recorded about its nodes.
#[derive(Debug, Default)]
pub struct RunChecks {
    pub name: String,
    /// The release of rankwise that recorded it.
    pub version: Option<String>,
    pub started: Option<Timestamp>,
    pub checks: Vec<NodeCheck>,
}

/// The verdict on one node in one run.
#[derive(Debug)]
pub struct RecordedCheck {
    pub run: String,
    pub version: Option<String>,
    /// The start of the node's check, or else that of its run.
    pub started: Option<Timestamp>,
    pub node: NodeVerdict,
}

/// A check, and the position of its run.
struct Entry {
    run: usize,
    check: RecordedCheck,
}

/// Returns the judged checks, ordered by node and then by time.
pub(super) fn judge(mut runs: Vec<RunChecks>) -> Vec<RecordedCheck> {
    runs.sort_by_key(|run| run.started);
    let mut entries = Vec::new();
    for (run, RunChecks { name, version, started, checks }) in runs.into_iter().enumerate() {
        entries.extend(rules::merge_by_host(checks).into_iter().map(|node| {
            let started = node.started.or(started);
            let check =
                RecordedCheck { run: name.clone(), version: version.clone(), started, node };
            Entry { run, check }
        }));
    }
    let comparable = entries
        .into_iter()
        .into_group_map_by(|it| (it.check.node.mode(), it.check.node.is_only_task()));
    let mut entries = comparable.into_values().flat_map(judge_in_rounds).collect_vec();
    entries.sort_by(|a, b| {
        let by_time = (a.check.started, a.run).cmp(&(b.check.started, b.run));
        host_order(&a.check.node.host, &b.check.node.host).then(by_time)
    });
    entries.into_iter().map(|entry| entry.check).collect()
}

/// Splits what [`judge`] has returned into the checks of each node.
pub(super) fn by_node(history: &[RecordedCheck]) -> impl Iterator<Item = &[RecordedCheck]> {
    history.chunk_by(|a, b| a.node.host == b.node.host)
}

fn judge_in_rounds(mut entries: Vec<Entry>) -> Vec<Entry> {
    let rounds = rounds(&entries);
    let mut last_round = vec![0; entries.len()];
    for (number, round) in rounds.iter().enumerate() {
        for &position in round {
            last_round[position] = number;
        }
    }
    let mut judgements = HashMap::new();
    for (number, round) in rounds.iter().enumerate() {
        // The rules add to a node's findings, so each round starts from what was recorded.
        let mut nodes = round.iter().map(|&it| entries[it].check.node.clone()).collect_vec();
        rules::apply(&mut nodes);
        for (&position, mut judgement) in round.iter().zip(Judgement::of_round(nodes)) {
            if let Some(earlier) = judgements.remove(&position) {
                judgement.keep_what_is_final_in(earlier);
            }
            if last_round[position] == number {
                entries[position].check.node = judgement.node;
            } else {
                judgements.insert(position, judgement);
            }
        }
    }
    entries
}

/// The verdict on a check after some round. What has failed or has had a peer in it is final.
struct Judgement {
    node: NodeVerdict,
    is_part_final: Vec<bool>,
    is_inventory_final: bool,
}

impl Judgement {
    fn of_round(nodes: Vec<NodeVerdict>) -> Vec<Self> {
        // A GPU that was in use has no rates, and so is no peer of one that has.
        let kind = |part: &Part| (PartModel::of(part), part.ratings.is_empty());
        let kinds =
            |node: &NodeVerdict| node.parts.iter().map(|it| kind(&it.part)).collect::<HashSet<_>>();
        let nodes_by_kind = nodes.iter().flat_map(kinds).counts();
        let nodes_by_type = nodes.iter().flat_map(|node| &node.inventory).counts_by(node_type);
        let judgement = |node: NodeVerdict| Self {
            is_part_final: Vec::from_iter(
                node.parts
                    .iter()
                    .map(|it| it.verdict == Verdict::Fail || nodes_by_kind[&kind(&it.part)] > 1),
            ),
            is_inventory_final: has_error(&node.findings)
                || node.inventory.as_ref().is_some_and(|it| nodes_by_type[&node_type(it)] > 1),
            node,
        };
        nodes.into_iter().map(judgement).collect()
    }

    fn keep_what_is_final_in(&mut self, earlier: Self) {
        for (position, part) in earlier.node.parts.into_iter().enumerate() {
            if earlier.is_part_final[position] {
                self.node.parts[position] = part;
                self.is_part_final[position] = true;
            }
        }
        if earlier.is_inventory_final {
            self.node.findings = earlier.node.findings;
            self.is_inventory_final = true;
        }
        self.node.decide();
    }
}

/// Returns the positions of each node's latest check, for each round. A round ends before a run
/// checks a node for the second time in it.
fn rounds(entries: &[Entry]) -> Vec<Vec<usize>> {
    let host = |position: usize| entries[position].check.node.host.as_str();
    let positions = (0..entries.len()).collect_vec();
    let mut rounds = Vec::new();
    let mut latest = BTreeMap::new();
    let mut checked_in_round = HashSet::new();
    for run in positions.chunk_by(|&a, &b| entries[a].run == entries[b].run) {
        if run.iter().any(|&position| checked_in_round.contains(host(position))) {
            rounds.push(latest.values().copied().collect());
            checked_in_round.clear();
        }
        for &position in run {
            latest.insert(host(position), position);
            checked_in_round.insert(host(position));
        }
    }
    rounds.push(latest.into_values().collect());
    rounds
}
