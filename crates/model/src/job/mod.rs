//! The batches, tasks and attempts of a job.

mod attempt;
mod batch;
mod code_version;
mod cost;
mod curve;
mod failure;
mod outcome;
mod status;
mod tool;
mod units;

pub use attempt::{
    Attempt, AttemptEnd, AttemptEvent, AttemptStart, ControlRequest, Invocation, LogSpan, Scratch,
    ScratchEvent,
};
pub use batch::{
    Batch, BatchEvent, BatchHeader, BatchOwner, EarlierRun, JobOverrides, ProcessStart, QueuedJob,
    SchedulerKind, TaskList, TaskShape,
};
pub use code_version::{CodeDifference, CodeVersion, own_outputs};
pub use cost::{Footprint, Grant, Hours};
pub use curve::{Curve, MetricProgress};
pub use failure::{Failure, FailureKind, RankExit};
pub use outcome::{Cause, State, TaskOutcome};
pub use status::{AttemptSummary, JobEdits, Progress, TaskStatus};
pub use tool::{GpuTime, Tool, ToolResult, ToolVerdict};
pub use units::{Memory, TimeLimit, parse_clock_time};
