//! The batches, tasks and attempts of a job.

mod batch;
mod code_version;
mod inspection;
mod task;

pub use batch::{
    Batch, BatchEvent, BatchHeader, JobOverrides, Owner, QueuedJob, SchedulerKind, Shape, TaskList,
};
pub use code_version::{CodeDifference, CodeVersion, own_outputs};
pub use inspection::{GpuTime, Inspection, Tool, ToolVerdict};
pub use task::{
    Attempt, AttemptEvent, ControlRequest, Exit, Invocation, LogSpan, Progress, Scratch,
    ScratchEvent, Start, State, TaskOutcome, TaskStatus,
};
