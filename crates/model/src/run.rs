//! A run: what was started, where, and all that came of it.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::bench::{HplResult, Measurement};
use crate::binding::{MemoryPolicy, ObservedBinding};
use crate::check::NodeCheck;
use crate::finding::Finding;
use crate::hardware::{CpuSet, DeviceId, DeviceInfo, Topology};
use crate::job::RankExit;
use crate::profile::Profile;
use crate::stacks::Stacks;
use crate::telemetry::{GpuSummary, TreeSummary, Window};

/// What is known when a run starts.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Header {
    /// The version of rankwise.
    pub version: String,
    pub command: Vec<String>,
    pub started: Timestamp,
    /// Only the variables on an allow-list are recorded, since others may hold tokens.
    pub environment: BTreeMap<String, String>,
    /// The name by which the ranks of a launch find the run that they share.
    pub launch: Option<String>,
}

impl Header {
    /// Returns the subcommand that has started the run, such as `watch`.
    pub fn subcommand(&self) -> Option<&str> {
        self.command.get(1).map(String::as_str)
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Node {
    pub host: String,
    /// The devices that the run used.
    pub devices: Vec<DeviceInfo>,
    pub topology: Option<Box<Topology>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cpu_model: Option<String>,
}

/// The binding of the process that measured a device.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct DeviceBinding {
    pub host: String,
    pub device: DeviceId,
    pub cpus: CpuSet,
    pub memory: MemoryPolicy,
}

/// How and when a run, or a watched command, ended.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Termination {
    pub at: Timestamp,
    /// The signal that cut the run short.
    pub signal: Option<i32>,
    /// The exit status of a command that was watched.
    pub status: Option<i32>,
}

impl Termination {
    /// Returns the termination of a process that exits now with `status`.
    pub fn exited(status: i32) -> Self {
        Self { at: Timestamp::now(), signal: None, status: Some(status) }
    }

    pub fn is_clean(self) -> bool {
        self.signal.is_none() && self.status.unwrap_or(0) == 0
    }

    /// Combines the terminations of two ranks. A failure is the run's, and otherwise the later one is.
    #[must_use]
    pub fn with(self, other: Self) -> Self {
        if !self.is_clean() || other.is_clean() && other.at < self.at { self } else { other }
    }
}

/// One thing that happened, and one line of the record.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, strum::VariantNames)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Entry {
    Node(Node),
    Binding(DeviceBinding),
    Result(Box<Measurement>),
    Hpl(HplResult),
    #[serde(rename = "checkup")]
    #[strum(serialize = "checkup")]
    NodeCheck(Box<NodeCheck>),
    Rank(Box<ObservedBinding>),
    Samples(Window),
    Gpu(Box<GpuSummary>),
    Processes(TreeSummary),
    Profile(Box<Profile>),
    /// Where a supervisor's ranks were when they were stopped or killed.
    Stacks(Stacks),
    Exit(RankExit),
    Finding(Finding),
    End(Termination),
}

impl Entry {
    /// The keys of the entries that this release knows.
    pub const KINDS: &[&str] = <Self as strum::VariantNames>::VARIANTS;
}

#[derive(Debug, Clone, PartialEq)]
pub struct Run {
    pub header: Header,
    pub nodes: Vec<Node>,
    pub bindings: Vec<DeviceBinding>,
    pub results: Vec<Measurement>,
    pub hpl: Vec<HplResult>,
    pub node_checks: Vec<NodeCheck>,
    pub ranks: Vec<ObservedBinding>,
    pub samples: Vec<Window>,
    pub gpus: Vec<GpuSummary>,
    pub processes: Vec<TreeSummary>,
    pub profiles: Vec<Profile>,
    pub stacks: Vec<Stacks>,
    pub exits: Vec<RankExit>,
    pub findings: Vec<Finding>,
    /// A run has no termination while it goes on, and after it was killed outright.
    pub termination: Option<Termination>,
}

impl Run {
    pub fn new(header: Header) -> Self {
        Self {
            header,
            nodes: Vec::new(),
            bindings: Vec::new(),
            results: Vec::new(),
            hpl: Vec::new(),
            node_checks: Vec::new(),
            ranks: Vec::new(),
            samples: Vec::new(),
            gpus: Vec::new(),
            processes: Vec::new(),
            profiles: Vec::new(),
            stacks: Vec::new(),
            exits: Vec::new(),
            findings: Vec::new(),
            termination: None,
        }
    }

    pub fn add(&mut self, entry: Entry) {
        match entry {
            Entry::Node(node) => self.nodes.push(node),
            Entry::Binding(binding) => self.bindings.push(binding),
            Entry::Result(result) => self.results.push(*result),
            Entry::Hpl(result) => self.hpl.push(result),
            Entry::NodeCheck(check) => self.node_checks.push(*check),
            Entry::Rank(rank) => self.ranks.push(*rank),
            Entry::Samples(window) => self.samples.push(window),
            Entry::Gpu(gpu) => self.gpus.push(*gpu),
            Entry::Processes(tree) => self.processes.push(tree),
            Entry::Profile(profile) => self.profiles.push(*profile),
            Entry::Stacks(stacks) => self.stacks.push(stacks),
            Entry::Exit(exit) => self.exits.push(exit),
            Entry::Finding(finding) => self.findings.push(finding),
            Entry::End(termination) => {
                self.termination =
                    Some(self.termination.map_or(termination, |earlier| earlier.with(termination)))
            }
        }
    }
}
