//! Judges where the watched program really runs, as `where --running` does. One rank of a node
//! looks, at ever longer intervals.

use std::collections::HashMap;

use rankwise_linux::{Process, host_name};
use rankwise_model::binding::Binding;
use rankwise_model::finding::{Code, Finding};
use rankwise_model::hardware::Topology;
use rankwise_model::run::Entry;
use rankwise_placement::observe::{self, GpuUses};

use super::turns::Turn;

/// From then on a program has settled, and what two looks agree on is told at once.
const SETTLED_S: f64 = 30.0;

pub(super) struct Placement {
    launch: String,
    turn: Turn,
    next_look_s: f64,
    latest: Vec<Finding>,
    recorded: HashMap<(String, u32), Binding>,
}

impl Placement {
    pub(super) fn new(launch: &str, turn: Turn) -> Self {
        Self {
            launch: launch.to_owned(),
            turn,
            next_look_s: 0.5,
            latest: Vec::new(),
            recorded: HashMap::new(),
        }
    }

    pub(super) fn is_due(&mut self, elapsed_s: f64) -> bool {
        elapsed_s >= self.next_look_s && self.turn.try_to_take()
    }

    /// `own` are the processes of the command and of its GPUs.
    pub(super) fn look(
        &mut self,
        elapsed_s: f64,
        topology: &Topology,
        own: &[Process],
        uses: &GpuUses,
    ) -> Vec<Entry> {
        self.next_look_s = elapsed_s + (0.9 * elapsed_s).min(3600.0);
        let mut launches = observe::running_ranks(topology, uses);
        launches.retain(|reports| {
            let is_own = |pid| own.iter().any(|process| process.pid == pid);
            reports.iter().any(|report| {
                is_own(report.observed.pid) || report.launch_id == self.launch && report.has_peers()
            })
        });
        if launches.is_empty() {
            launches
                .extend(observe::busiest_process(topology, own, uses).map(|report| vec![report]));
        }
        let findings = launches.iter().flat_map(|reports| observe::judge(topology, reports));
        let findings: Vec<_> = findings.map(|finding| finding.on_host(&host_name())).collect();
        // Ranks that are starting or ending say little of the run.
        if launches.is_empty() || findings.iter().any(|finding| finding.code == Code::MissingRank) {
            return Vec::new();
        }

        let earlier = std::mem::replace(&mut self.latest, findings);
        let confirmed = self
            .latest
            .iter()
            .filter(|finding| elapsed_s >= SETTLED_S && earlier.contains(finding));
        let mut entries: Vec<_> = confirmed.cloned().map(Entry::Finding).collect();
        for report in launches.into_iter().flatten() {
            let (key, binding) =
                ((report.launch_id, report.observed.rank), &report.observed.binding);
            if self.recorded.insert(key, binding.clone()).as_ref() != Some(binding) {
                entries.push(Entry::Rank(report.observed.into()));
            }
        }
        entries
    }

    pub(super) fn conclude(self) -> Vec<Entry> {
        self.latest.into_iter().map(Entry::Finding).collect()
    }
}
