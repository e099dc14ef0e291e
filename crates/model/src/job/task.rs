//! The tasks of a job, and the attempts to run them.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::finding::Finding;
use crate::job::{CodeVersion, Inspection};

/// Scripts rely on these names.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, strum::Display,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum State {
    Succeeded,
    Failed,
    TimedOut,
    Lost,
    Cancelled,
    Running,
    Pending,
}

impl State {
    pub fn is_final(self) -> bool {
        !matches!(self, Self::Running | Self::Pending)
    }
}

/// A state, and how it came about.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct TaskOutcome {
    pub state: State,
    pub reason: Option<String>,
    /// The command's, if it exited.
    pub exit_code: Option<i32>,
    /// The one that ended the command.
    pub signal: Option<i32>,
}

impl TaskOutcome {
    pub fn new(state: State, reason: impl ToString) -> Self {
        Self { reason: Some(reason.to_string()), ..state.into() }
    }

    /// Another state for the same end of the command.
    #[must_use]
    pub fn overruled(self, Self { state, reason, .. }: Self) -> Self {
        Self { state, reason, ..self }
    }
}

impl From<State> for TaskOutcome {
    fn from(state: State) -> Self {
        Self { state, reason: None, exit_code: None, signal: None }
    }
}

/// One line of an attempt's `events.jsonl`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum AttemptEvent {
    Started(Start),
    Launched(Box<Invocation>),
    /// So many bytes of the log were written before the command started.
    Preamble(u64),
    /// From this byte on, the log has only lines that their writers did not finish.
    Unfinished(u64),
    /// These of its code's [`CodeVersion::possible_outputs`] were written while the command ran.
    Rewritten(BTreeSet<String>),
    /// The command is over; its output may not be safe yet.
    Exited(Exit),
    Ended(Exit),
    /// It is to be followed by another, without anyone asking.
    Continued,
    Metric(String, f64),
    Inspection(Inspection),
    Finding(Finding),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Start {
    pub at: Timestamp,
    pub batch: u32,
    pub hosts: Vec<String>,
    /// Whether it goes on from the work of the attempt before it. Release 0.1.0 did not record that.
    pub from_checkpoint: Option<bool>,
}

/// A part of a log that one rank has printed. It lasts until the next part starts.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct LogSpan {
    /// In bytes.
    pub start: u64,
    /// `None` for the launcher's and rankwise's own messages.
    pub rank: Option<u32>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Invocation {
    /// With the launcher and the wrappers.
    pub command: Vec<String>,
    /// Allow-listed variables only.
    pub environment: BTreeMap<String, String>,
    /// `None` in the records of releases that did not identify the code.
    pub code: Option<CodeVersion>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Exit {
    pub at: Timestamp,
    #[serde(flatten)]
    pub verdict: TaskOutcome,
    /// From the launcher's start to its end; `None` if it never started.
    pub seconds: Option<f64>,
}

/// What an attempt tells its processes on all nodes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ControlRequest {
    /// The time limit is near.
    Notice,
    /// The ranks are being told to stop, and there may be little time.
    Stop,
    /// No rank is left on any node.
    Finish { has_succeeded: bool },
}

/// What one node says of its scratch directory.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ScratchEvent {
    Created(Scratch),
    Removed,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Scratch {
    pub host: String,
    pub path: PathBuf,
}

/// All that is recorded of one attempt, but for what its ranks saw.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Attempt {
    pub start: Option<Start>,
    pub invocation: Option<Box<Invocation>>,
    pub preamble_bytes: u64,
    pub unfinished_lines_from: Option<u64>,
    pub exit: Option<Exit>,
    pub end: Option<Exit>,
    pub is_continued: bool,
    pub metrics: BTreeMap<String, f64>,
    pub inspection: Option<Inspection>,
    pub findings: Vec<Finding>,
}

impl Attempt {
    /// How long the command ran, if it has started and its end is on record.
    pub fn seconds(&self) -> Option<f64> {
        self.end.as_ref().or(self.exit.as_ref())?.seconds
    }

    pub fn add(&mut self, event: AttemptEvent) {
        match event {
            AttemptEvent::Started(start) => self.start = Some(start),
            AttemptEvent::Launched(invocation) => self.invocation = Some(invocation),
            AttemptEvent::Preamble(bytes) => self.preamble_bytes = bytes,
            AttemptEvent::Unfinished(start) => self.unfinished_lines_from = Some(start),
            AttemptEvent::Rewritten(files) => {
                if let Some(code) = self.invocation.as_mut().and_then(|it| it.code.as_mut()) {
                    code.rewritten = files;
                }
            }
            AttemptEvent::Exited(exit) => self.exit = Some(exit),
            AttemptEvent::Ended(end) => self.end = Some(end),
            AttemptEvent::Continued => self.is_continued = true,
            AttemptEvent::Inspection(inspection) => self.inspection = Some(inspection),
            AttemptEvent::Metric(name, value) => drop(self.metrics.insert(name, value)),
            AttemptEvent::Finding(finding) => self.findings.push(finding),
        }
    }
}

/// A task as `status` shows it.
#[derive(Debug, Clone, PartialEq)]
pub struct TaskStatus {
    pub index: u32,
    pub verdict: TaskOutcome,
    /// How many attempts have begun.
    pub attempts: u32,
    /// The scheduler's name for it.
    pub job: Option<String>,
    /// The latest attempt, unless the task waits for a new one.
    pub latest: Option<Box<Progress>>,
    /// Scratch directories that still exist, of any attempt that is over.
    pub kept: Vec<Scratch>,
}

impl TaskStatus {
    /// The number of the attempt that has, or will have, its output.
    pub fn attempt(&self) -> u32 {
        let is_to_come = self.latest.is_none() && !self.verdict.state.is_final();
        (self.attempts + u32::from(is_to_come)).max(1)
    }
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Progress {
    pub started: Option<Timestamp>,
    /// Like the metrics, it covers the earlier attempts that this one went on from.
    pub seconds: Option<f64>,
    pub hosts: Vec<String>,
    pub code: Option<Arc<CodeVersion>>,
    pub metrics: Vec<(String, f64)>,
    pub inspection: Option<Inspection>,
    pub findings: Vec<Finding>,
}
