//! A task as `status` and `report` show it.

use std::collections::BTreeSet;
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::attempt::Scratch;
use super::code_version::CodeVersion;
use super::curve::Curve;
use super::failure::Failure;
use super::outcome::{Cause, State, TaskOutcome};
use super::tool::ToolResult;
use crate::finding::Finding;

#[derive(Debug, Clone, PartialEq)]
pub struct TaskStatus {
    pub index: u32,
    pub outcome: TaskOutcome,
    /// The number of attempts that have begun.
    pub attempts: u32,
    /// The scheduler's id for the task, such as `1234_7`.
    pub job: Option<String>,
    /// The latest attempt, unless the task waits for a new one.
    pub latest: Option<Box<AttemptSummary>>,
    /// The scratch directories of finished attempts that still exist.
    pub kept_scratch: Vec<Scratch>,
}

impl TaskStatus {
    /// Returns the number of the attempt that has, or will have, the task's output.
    pub fn attempt(&self) -> u32 {
        let is_to_come = self.latest.is_none() && !self.outcome.state.is_final();
        (self.attempts + u32::from(is_to_come)).max(1)
    }

    /// Returns whether the task has succeeded, or need not, since the job file no longer has it.
    pub fn is_done(&self) -> bool {
        self.outcome.state == State::Succeeded
            || matches!(self.outcome.cause, Some(Cause::Dropped(_)))
    }

    pub fn failure(&self) -> Option<&Failure> {
        self.latest.as_ref()?.failure.as_ref()
    }

    pub fn metric(&self, name: &str) -> Option<f64> {
        self.latest.as_ref()?.metric(name)
    }

    /// Returns the task's time, or for a running task that of its present attempt.
    pub fn seconds_so_far(&self) -> Option<f64> {
        self.progress().map(|progress| progress.elapsed_seconds).or(self.latest.as_ref()?.seconds)
    }

    pub fn progress(&self) -> Option<Progress> {
        self.latest.as_ref()?.progress
    }
}

/// A task's latest attempt. The time and the metrics also cover the attempts that it resumed from.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct AttemptSummary {
    pub started: Option<Timestamp>,
    pub seconds: Option<f64>,
    pub hosts: Vec<String>,
    pub code: Option<Arc<CodeVersion>>,
    pub job_edits: Option<JobEdits>,
    /// These are results only if the task has succeeded. A task that runs or was stopped has its
    /// latest values, among which one that has diverged is `NaN`.
    pub metrics: Vec<(String, f64)>,
    /// The curve of each metric that took several values. They are read only for a report.
    pub curves: Vec<(String, Curve)>,
    pub tool_result: Option<ToolResult>,
    pub findings: Vec<Finding>,
    pub failure: Option<Failure>,
    /// This is present while the attempt runs.
    pub progress: Option<Progress>,
}

impl AttemptSummary {
    pub fn metric(&self, name: &str) -> Option<f64> {
        self.metrics.iter().find(|(own, _)| own == name).map(|&(_, value)| value)
    }
}

/// The edits to a job, since its run began, that can change a task's results.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct JobEdits {
    /// The revision that has made the last of them.
    pub revision: u32,
    pub keys: BTreeSet<String>,
}

/// How a running attempt is getting on. The times count back from the moment of reading.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Progress {
    pub elapsed_seconds: f64,
    /// The age of the last line in the log, unless the log is empty.
    pub output_age_seconds: Option<f64>,
    /// The time since any rank has made progress, if the task hangs.
    pub hung_seconds: Option<f64>,
}
