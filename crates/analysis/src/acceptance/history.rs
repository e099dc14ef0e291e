//! Judges each check of each node over time.
//!
//! A check is compared with the checks in the same mode that were the other nodes' latest at its
//! time, and never with its own node's. So nodes that were tested apart are judged together, and
//! no later run can take a failure back.

use std::collections::{BTreeMap, HashMap, HashSet};

use itertools::Itertools;
use jiff::Timestamp;
use rankwise_model::check::NodeCheck;

use super::node::{NodeVerdict, Verdict, host_order};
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

/// Gives each check the verdict of the first round that it fails, or else of its last round.
fn judge_in_rounds(mut entries: Vec<Entry>) -> Vec<Entry> {
    let rounds = rounds(&entries);
    let mut last_round = vec![0; entries.len()];
    for (number, round) in rounds.iter().enumerate() {
        for &position in round {
            last_round[position] = number;
        }
    }
    let mut failed = HashMap::new();
    for (number, round) in rounds.iter().enumerate() {
        let mut nodes = round.iter().map(|&it| entries[it].check.node.clone()).collect_vec();
        rules::apply(&mut nodes);
        for (&position, node) in round.iter().zip(nodes) {
            // The rules add to a node's findings, so later rounds need it as it was recorded.
            if last_round[position] == number {
                entries[position].check.node = failed.remove(&position).unwrap_or(node);
            } else if node.verdict == Verdict::Fail {
                failed.entry(position).or_insert(node);
            }
        }
    }
    entries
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
