//! Judges where the watched program really runs, as `where --running` does. One rank of a node
//! checks that, at ever longer intervals.

use std::collections::HashMap;
use std::time::Duration;

use rankwise_linux::{Process, host_name};
use rankwise_model::binding::Binding;
use rankwise_model::finding::{Code, Finding};
use rankwise_model::hardware::Topology;
use rankwise_model::run::Entry;
use rankwise_placement::RankIdentity;
use rankwise_placement::observe::{self, GpuUses};

use super::leader::Leadership;
use crate::script::ScriptPart;

/// After this time a program has settled, and a finding of two checks in a row is reported at once.
const SETTLING_TIME: Duration = Duration::from_secs(30);

/// A script's step that is over sooner, or a command of the script that has computed for less, only
/// prepares or cleans up. Its placement does not matter.
const NOTABLE_STEP_TIME: Duration = Duration::from_secs(2);
const NOTABLE_CPU_TIME: Duration = Duration::from_secs(1);

pub(super) struct PlacementChecker {
    part: Option<ScriptPart>,
    /// The time from the command's start to the check that has given `last_findings`.
    checked_at: Duration,
    launch: String,
    leadership: Leadership,
    next_check: Duration,
    last_findings: Vec<Finding>,
    recorded: HashMap<(String, u32), Binding>,
}

impl PlacementChecker {
    pub(super) fn new(
        launch: &str,
        peers: Option<&RankIdentity>,
        part: Option<ScriptPart>,
    ) -> Self {
        Self {
            part,
            checked_at: Duration::ZERO,
            launch: launch.to_owned(),
            leadership: Leadership::new(peers, "placement"),
            next_check: Duration::from_millis(500),
            last_findings: Vec::new(),
            recorded: HashMap::new(),
        }
    }

    pub(super) fn is_due(&mut self, elapsed: Duration) -> bool {
        elapsed >= self.next_check && self.leadership.try_to_lead()
    }

    /// Returns the new findings and bindings. `own` are the processes of the command and of its GPUs.
    pub(super) fn check(
        &mut self,
        elapsed: Duration,
        topology: &Topology,
        own: &[Process],
        uses: &GpuUses,
    ) -> Vec<Entry> {
        self.next_check = elapsed + elapsed.mul_f64(0.9).min(Duration::from_secs(3600));
        let mut launches = observe::running_ranks(topology, uses);
        launches.retain(|reports| {
            let is_own = |pid| own.iter().any(|process| process.pid == pid);
            reports.iter().any(|report| {
                is_own(report.observed.pid) || report.launch_id == self.launch && report.has_peers()
            })
        });
        if launches.is_empty() {
            let mut own = own.to_vec();
            if self.part == Some(ScriptPart::Script) {
                own.retain(|process| process.cpu_time >= NOTABLE_CPU_TIME);
            }
            launches
                .extend(observe::busiest_process(topology, &own, uses).map(|report| vec![report]));
        }
        let findings = launches.iter().flat_map(|reports| observe::judge(topology, reports));
        let findings: Vec<_> = findings.map(|finding| finding.on_host(&host_name())).collect();
        // Ranks that are starting or ending say little of the run.
        if launches.is_empty() || findings.iter().any(|finding| finding.code == Code::MissingRank) {
            return Vec::new();
        }

        self.checked_at = elapsed;
        let earlier = std::mem::replace(&mut self.last_findings, findings);
        let confirmed = self
            .last_findings
            .iter()
            .filter(|finding| elapsed >= SETTLING_TIME && earlier.contains(finding));
        let mut entries: Vec<_> = confirmed.cloned().map(Entry::Finding).collect();
        for report in launches.into_iter().flatten() {
            let key = (report.launch_id, report.observed.rank);
            let binding = &report.observed.binding;
            if self.recorded.insert(key, binding.clone()).as_ref() != Some(binding) {
                entries.push(Entry::Rank(report.observed.into()));
            }
        }
        entries
    }

    pub(super) fn finish(self) -> Vec<Entry> {
        if self.part.is_some() && self.checked_at < NOTABLE_STEP_TIME {
            return Vec::new();
        }
        self.last_findings.into_iter().map(Entry::Finding).collect()
    }
}
