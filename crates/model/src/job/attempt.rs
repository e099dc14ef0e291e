//! What is recorded of one attempt to run a task.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::batch::Batch;
use super::code_version::CodeVersion;
use super::cost::Grant;
use super::outcome::{State, TaskOutcome};
use super::tool::ToolResult;
use crate::finding::Finding;

/// One line of an attempt's `events.jsonl`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum AttemptEvent {
    Started(AttemptStart),
    Granted(Grant),
    /// The attempt resumes from a checkpoint that was last written at this time.
    Resumed(Timestamp),
    Launched(Box<Invocation>),
    /// The log had this many bytes when the command started.
    Preamble(u64),
    /// From this byte on, the log has only lines that their writers did not finish.
    Unfinished(u64),
    /// These files among [`CodeVersion::possible_outputs`] were written while the command ran.
    Rewritten(BTreeSet<String>),
    /// The command has ended, but its output may not have been copied back yet.
    Exited(AttemptEnd),
    /// The attempt is over, and its outcome is final.
    Ended(AttemptEnd),
    /// Another attempt will follow automatically.
    Continued,
    /// The ranks were hung when the attempt was stopped.
    Hung,
    Metric(String, f64),
    #[serde(rename = "inspection")]
    ToolResult(ToolResult),
    Finding(Finding),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct AttemptStart {
    pub at: Timestamp,
    pub batch: u32,
    pub hosts: Vec<String>,
    /// Whether the attempt resumes the work of the previous one. Release 0.1.0 did not record this.
    pub from_checkpoint: Option<bool>,
}

/// A part of a log that one rank has printed. It lasts until the next part starts.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct LogSpan {
    /// The offset in the log, in bytes.
    pub start: u64,
    /// The rank, or `None` for messages of the launcher and of rankwise.
    pub rank: Option<u32>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Invocation {
    /// The whole command line, including the launcher and the supervisor.
    pub command: Vec<String>,
    /// The environment variables that are known to hold no secret.
    pub environment: BTreeMap<String, String>,
    /// The version of the user's code. Older releases did not record it.
    pub code: Option<CodeVersion>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct AttemptEnd {
    pub at: Timestamp,
    #[serde(flatten)]
    pub outcome: TaskOutcome,
    /// The time from the launcher's start to its exit, or `None` if it never started.
    pub seconds: Option<f64>,
}

/// A request from an attempt to its supervisors and staging agents on all nodes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ControlRequest {
    /// The time limit is near, so the ranks are to get the checkpoint signal.
    Notice,
    /// The ranks are being stopped, and there may be little time left.
    Stop,
    /// No rank is left on any node.
    Finish { has_succeeded: bool },
}

/// One line of a node's log of its scratch directory.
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
    /// The scheduler deletes the directory when the job ends.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_deleted_with_job: bool,
}

/// All that is recorded of one attempt, except for the entries of its ranks.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Attempt {
    pub start: Option<AttemptStart>,
    /// When the checkpoint that it resumes from was last written.
    pub checkpoint_saved: Option<Timestamp>,
    /// Release 0.1.0 did not record this, and it is also missing if the scheduler did not answer.
    pub grant: Option<Grant>,
    pub invocation: Option<Box<Invocation>>,
    pub preamble_bytes: u64,
    pub unfinished_lines_from: Option<u64>,
    pub exit: Option<AttemptEnd>,
    pub end: Option<AttemptEnd>,
    pub is_continued: bool,
    pub was_hung: bool,
    pub metrics: BTreeMap<String, f64>,
    pub tool_result: Option<ToolResult>,
    pub findings: Vec<Finding>,
}

impl Attempt {
    /// Returns how long the command ran, if it has started and its end is on record.
    pub fn seconds(&self) -> Option<f64> {
        self.end.as_ref().or(self.exit.as_ref())?.seconds
    }

    pub fn has_succeeded(&self) -> bool {
        self.end.as_ref().is_some_and(|end| end.outcome.state == State::Succeeded)
    }

    /// Returns whether the attempt was started for `batch` or for a later one.
    pub fn is_in_or_after(&self, batch: &Batch) -> bool {
        self.start.as_ref().is_some_and(|start| start.batch >= batch.number)
    }

    pub fn add(&mut self, event: AttemptEvent) {
        match event {
            AttemptEvent::Started(start) => self.start = Some(start),
            AttemptEvent::Granted(grant) => self.grant = Some(grant),
            AttemptEvent::Resumed(saved) => self.checkpoint_saved = Some(saved),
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
            AttemptEvent::Hung => self.was_hung = true,
            AttemptEvent::ToolResult(tool_result) => self.tool_result = Some(tool_result),
            AttemptEvent::Metric(name, value) => drop(self.metrics.insert(name, value)),
            AttemptEvent::Finding(finding) => self.findings.push(finding),
        }
    }
}
