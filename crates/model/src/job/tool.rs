//! The checkers and profilers that a task can run under, and their results.

use serde::{Deserialize, Serialize};

#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    strum::Display,
    strum::EnumString,
    strum::VariantNames,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum Tool {
    Memcheck,
    Racecheck,
    Nsys,
    Ncu,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ToolVerdict {
    Clean,
    Errors,
    Profiled,
    /// The tool did not see all that it was meant to.
    Inconclusive,
}

/// What a tool has found on all ranks together.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ToolResult {
    pub tool: Tool,
    pub verdict: ToolVerdict,
    /// The verdict as a sentence, with its cause.
    pub summary: String,
    pub errors: u64,
    /// The GPU's time by kernel and by kind of copy, the longest first.
    pub times: Vec<GpuTime>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct GpuTime {
    /// The name of a kernel, or of a kind of copy.
    pub name: String,
    pub calls: u64,
    pub seconds: f64,
}
