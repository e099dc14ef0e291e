//! Judges what runs recorded: their results, what was slow and why, and which nodes pass.
//!
//! [`load`] reads a run into a [`RunData`], and is the only module that touches files. It folds each
//! task's entries into [`TaskData`] and reduces that to a [`TaskSummary`], so memory grows with the
//! results and not with the samples. [`Analysis`] then compares the tasks, runs and nodes.

mod acceptance;
mod code_versions;
pub mod cost;
mod failures;
pub mod format;
pub mod load;
mod params;
mod profile;
mod secrets;
mod statistics;
mod study;
mod task;
mod task_findings;
mod usage;

pub use acceptance::{
    Acceptance, NodeFinding, NodeVerdict, PartVerdict, RecordedCheck, RunChecks, Verdict,
};
pub use code_versions::CodeVersions;
pub use params::Params;
pub use profile::{Diagnosis, Efficiency, Place, RankProfile, RankTime, TaskProfile};
pub use secrets::{Masker, Secrets};
pub use statistics::Interval;
pub use study::{
    Analysis, BaselineResults, Best, BestTask, CheckBaseline, Combination, Comparison,
    ComparisonOutcome, Lead, NodeGroup, Pooled, Provenance, Ranking, RateChange, Row, RunData,
    ScalingAxis, ScalingCurve, ScalingPoint, Standing, Sweep, TaskRef, bench_rows, measurement_row,
};
pub use task::{Basis, HostData, MetricKey, MetricValue, TaskData, TaskSummary, slow_ranks};
pub use task_findings::task_findings;
