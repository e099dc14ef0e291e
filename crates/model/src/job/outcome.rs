//! The state of a task, and the cause of that state.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::batch::SchedulerKind;
use crate::hardware::HostList;

/// The state of a task. Scripts rely on these names.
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

/// A task's state, its cause, and how the command ended.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct TaskOutcome {
    pub state: State,
    #[serde(rename = "reason")]
    pub cause: Option<Cause>,
    /// The command's exit status, if it exited.
    pub exit_code: Option<i32>,
    /// The signal that killed the command, if one did.
    pub signal: Option<i32>,
}

impl TaskOutcome {
    /// Replaces the cause and the state, and keeps how the command ended.
    #[must_use]
    pub fn with_cause(self, cause: Cause) -> Self {
        Self { state: cause.state(), cause: Some(cause), ..self }
    }
}

impl From<State> for TaskOutcome {
    fn from(state: State) -> Self {
        Self { state, cause: None, exit_code: None, signal: None }
    }
}

impl From<Cause> for TaskOutcome {
    fn from(cause: Cause) -> Self {
        Self::from(cause.state()).with_cause(cause)
    }
}

/// Prints the state and its cause, as in "failed: the command exited with status 3".
impl fmt::Display for TaskOutcome {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match &self.cause {
            Some(cause) => write!(f, "{}: {cause}", self.state),
            None => self.state.fmt(f),
        }
    }
}

/// Why a task has not succeeded. Records and `--json` hold only the sentence that it prints, so
/// every release can read the causes of every other.
#[derive(Debug, Clone, PartialEq, Eq, serde_with::SerializeDisplay, Deserialize)]
#[serde(from = "String")]
pub enum Cause {
    // Failed
    ExitStatus(i32),
    /// The command died of the signal with this name.
    KilledBy(String),
    OutOfMemory,
    /// rankwise, a rank's supervisor or a tool such as memcheck has reported this error.
    Error(String),
    LogIncomplete(String),
    OutputNotCopied(String),
    RecordRemoved,
    EndNotRecorded(String),
    JobEndedBeforeStart,
    /// These nodes have failed the check before the command, which was therefore not run.
    FailedPreflight(HostList),

    // Timed out
    TimeLimit(Duration),
    /// The task got its checkpoint signal ahead of its own time limit.
    TimeLimitNotice(Duration),
    /// The task got its checkpoint signal ahead of the allocation's time limit.
    JobTimeLimitNotice,
    /// No further task starts in an allocation that is about to end.
    JobTimeLimitNear,
    /// rankwise stopped the task `margin` before the allocation's time limit.
    StoppedBeforeJobTimeLimit {
        margin: Duration,
        saves_output: bool,
    },
    JobTimeLimit(SchedulerKind),
    /// No rank has made progress for this long, and `hang-timeout` or a collective's own timeout has passed.
    HangTimeout(Duration),

    // Cancelled
    CancelCommand,
    /// rankwise itself got the signal with this name.
    Interrupted(String),
    /// Someone other than rankwise sent the checkpoint signal, which has this name.
    ExternalSignal(String),
    JobCancelled(SchedulerKind),
    Preempted,
    /// The scheduler ended the job and gave no reason.
    JobEnded(SchedulerKind),
    /// The task's batch was closed with this explanation.
    NotStarted(String),

    // Lost
    NodeFailure,
    NeverAssigned,
    RankwiseDiedBeforeStart,
    RankwiseDied,
    JobVanishedBeforeStart,
    JobVanished,
    /// The job of a user's batch script has ended, and has left no attempt.
    ScriptNotRecorded,
    CopyInterrupted,

    // Pending
    /// The scheduler gives this reason for keeping the job in its queue.
    Queued(String),
    /// The task waits for a further attempt.
    Requeued {
        /// Why the last attempt has ended.
        after: Box<Cause>,
        attempt: u32,
        /// The number of attempts that the job allows, unless the scheduler has granted more.
        allowed: Option<u32>,
        scheduler_reason: Option<String>,
    },

    /// The task's job is held until the runs with these names have succeeded.
    WaitsForRuns(Vec<String>),

    /// The task has ended for this cause, and a later revision of the job no longer has it.
    Dropped(Box<Cause>),
    /// A cause that was read from a record, which has the state beside it.
    Recorded(String),
}

impl Cause {
    /// Returns the state of a task that has this cause.
    pub fn state(&self) -> State {
        match self {
            Self::ExitStatus(_)
            | Self::KilledBy(_)
            | Self::OutOfMemory
            | Self::Error(_)
            | Self::LogIncomplete(_)
            | Self::OutputNotCopied(_)
            | Self::RecordRemoved
            | Self::EndNotRecorded(_)
            | Self::JobEndedBeforeStart
            | Self::FailedPreflight(_)
            | Self::Recorded(_) => State::Failed,
            Self::TimeLimit(_)
            | Self::TimeLimitNotice(_)
            | Self::JobTimeLimitNotice
            | Self::JobTimeLimitNear
            | Self::StoppedBeforeJobTimeLimit { .. }
            | Self::JobTimeLimit(_)
            | Self::HangTimeout(_) => State::TimedOut,
            Self::CancelCommand
            | Self::Interrupted(_)
            | Self::ExternalSignal(_)
            | Self::JobCancelled(_)
            | Self::Preempted
            | Self::JobEnded(_)
            | Self::NotStarted(_) => State::Cancelled,
            Self::NodeFailure
            | Self::NeverAssigned
            | Self::RankwiseDiedBeforeStart
            | Self::RankwiseDied
            | Self::JobVanishedBeforeStart
            | Self::JobVanished
            | Self::ScriptNotRecorded
            | Self::CopyInterrupted => State::Lost,
            Self::Queued(_) | Self::Requeued { .. } | Self::WaitsForRuns(_) => State::Pending,
            Self::Dropped(cause) => cause.state(),
        }
    }

    /// Returns whether the task should go on in another attempt, which holds only for a time limit,
    /// a hang and preemption.
    pub fn deserves_another_attempt(&self) -> bool {
        self.state() == State::TimedOut || *self == Self::Preempted
    }
}

impl From<String> for Cause {
    fn from(text: String) -> Self {
        Self::Recorded(text)
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let whole_seconds =
            |time: &Duration| jiff::SignedDuration::from_secs(time.as_secs().cast_signed());
        match self {
            Self::ExitStatus(status) => write!(f, "the command exited with status {status}"),
            Self::KilledBy(signal) => write!(f, "the command was killed by {signal}"),
            Self::OutOfMemory => write!(f, "the job ran out of memory"),
            Self::LogIncomplete(error) => write!(f, "the log is incomplete: {error}"),
            Self::OutputNotCopied(error) => {
                write!(f, "the output was not copied back from scratch: {error}")
            }
            Self::RecordRemoved => {
                write!(f, "the run directory was deleted or moved while the task ran")
            }
            Self::EndNotRecorded(error) => {
                write!(f, "the end of the task could not be recorded: {error}")
            }
            Self::JobEndedBeforeStart => {
                write!(f, "the job ended before it started the task")
            }
            Self::FailedPreflight(nodes) => write!(f, "{nodes} failed the preflight check"),
            Self::TimeLimit(limit) => {
                write!(f, "the task reached its time limit of {:#}", whole_seconds(limit))
            }
            Self::TimeLimitNotice(limit) => write!(
                f,
                "the task was signalled to save its work before its time limit of {:#}",
                whole_seconds(limit)
            ),
            Self::JobTimeLimitNotice => {
                write!(f, "the task was signalled to save its work before the job's time limit")
            }
            Self::JobTimeLimitNear => write!(f, "the job was near its time limit"),
            Self::StoppedBeforeJobTimeLimit { margin, saves_output } => write!(
                f,
                "the task was stopped {:#} before the job's time limit{}",
                whole_seconds(margin),
                if *saves_output { ", to copy its output back" } else { "" }
            ),
            Self::JobTimeLimit(scheduler) => {
                write!(f, "{scheduler} ended the job at its time limit")
            }
            Self::HangTimeout(length) => write!(
                f,
                "the task hung, and was ended after {:#} without progress",
                whole_seconds(length)
            ),
            Self::Requeued { after, attempt, allowed, scheduler_reason } => {
                let of = allowed.map(|count| format!(" of {count}")).unwrap_or_default();
                let reason = scheduler_reason.as_ref().map(|reason| format!(" ({reason})"));
                write!(f, "{after}, attempt {attempt}{of} is queued{}", reason.unwrap_or_default())
            }
            Self::WaitsForRuns(names) => {
                write!(f, "the task waits for {} to succeed", names.join(" and "))
            }
            Self::Dropped(cause) => write!(f, "the job file no longer has this task; {cause}"),
            Self::CancelCommand => write!(f, "the task was stopped with rankwise cancel"),
            Self::Interrupted(signal) => write!(f, "rankwise was stopped by {signal}"),
            Self::ExternalSignal(signal) => {
                write!(f, "the command exited after a {signal} that rankwise did not send")
            }
            Self::JobCancelled(scheduler) => write!(f, "the {scheduler} job was cancelled"),
            Self::Preempted => write!(f, "the job was preempted"),
            Self::JobEnded(scheduler) => write!(f, "{scheduler} ended the job"),
            Self::NotStarted(reason) => write!(f, "the task did not start because {reason}"),
            Self::NodeFailure => write!(f, "a node of the job failed"),
            Self::NeverAssigned => write!(f, "rankwise died before it ran or submitted the task"),
            Self::RankwiseDiedBeforeStart => write!(f, "rankwise died before the task started"),
            Self::RankwiseDied => write!(f, "rankwise died while the task ran"),
            Self::JobVanishedBeforeStart => {
                write!(f, "the job left the queue without starting the task")
            }
            Self::JobVanished => write!(f, "the job ended without recording how the task ended"),
            Self::ScriptNotRecorded => write!(
                f,
                "the job ended without a record. Either Slurm could not open its output file, or its \
                 node cannot reach this run or rankwise"
            ),
            Self::CopyInterrupted => {
                write!(f, "the command succeeded, but not all of its output was copied back")
            }
            Self::Error(text) | Self::Queued(text) | Self::Recorded(text) => f.write_str(text),
        }
    }
}
