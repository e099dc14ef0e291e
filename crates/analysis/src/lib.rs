//! Judges what runs recorded: their results, what was slow and why, and which nodes pass.

mod acceptance;
mod code_versions;
pub mod format;
mod secrets;
mod study;
mod task_findings;

pub use acceptance::{Acceptance, NodeVerdict, PartVerdict, Verdict};
pub use code_versions::CodeVersions;
pub use secrets::{Masker, Secrets};
pub use study::{
    Analysis, Basis, Comparison, ComparisonOutcome, Configuration, HostData, Interval, MetricKey,
    MetricValue, Params, Row, RunData, ScalingCurve, ScalingPoint, TaskData, TaskRef, TaskSummary,
    Topic, bench_rows, measurement_row, slow_ranks,
};
pub use task_findings::task_findings;
