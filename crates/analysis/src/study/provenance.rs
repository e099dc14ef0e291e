//! What a run ran, and where.

use std::collections::BTreeMap;

use itertools::Itertools;
use rankwise_model::hardware::HostList;
use serde::Serialize;

use crate::task::TaskSummary;

/// The facts that a reader needs to place a run's results. A list is empty if the record does not tell.
#[derive(Debug, Default, Serialize)]
pub struct Provenance {
    /// The job's name.
    pub job: Option<String>,
    /// The job's command, with its placeholders, and with its secrets masked.
    pub program: Option<String>,
    pub hardware: Vec<NodeGroup>,
    /// The MPI libraries that the programs are linked to.
    pub mpi: Vec<String>,
    pub modules: Vec<String>,
    /// The git commits that the tasks ran.
    pub code: Vec<String>,
}

/// The nodes that have the same hardware.
#[derive(Debug, Serialize)]
pub struct NodeGroup {
    pub hosts: HostList,
    /// The hardware of each, unless no rank on them was watched.
    pub each: Option<String>,
}

impl NodeGroup {
    pub(crate) fn of(tasks: &[TaskSummary]) -> Vec<Self> {
        let mut by_host = BTreeMap::<_, Option<&String>>::new();
        for (host, hardware) in tasks.iter().flat_map(|task| &task.hardware) {
            // A task in a cgroup may see only a part of its node's GPUs, so the longest line counts.
            let known = by_host.entry(host).or_default();
            if hardware.as_ref().map(String::len) > known.map(String::len) {
                *known = hardware.as_ref();
            }
        }
        // Another tool's log names no host.
        let named = by_host.into_iter().filter(|(host, _)| !host.is_empty());
        let groups = named.map(|(host, hardware)| (hardware, host)).into_group_map();
        let groups = groups.into_iter().sorted_by_key(|(_, hosts)| hosts[0]);
        groups
            .map(|(each, hosts)| Self { hosts: hosts.into_iter().collect(), each: each.cloned() })
            .collect()
    }
}
