//! One place in a program's output at which a metric has a value.

use super::number::NotANumber;

/// The usual names of a step count. In JSON, the first that stands beside a value is its curve's axis.
pub(super) const STEP_NAMES: [&str; 6] =
    ["step", "global_step", "_step", "iteration", "iter", "epoch"];

pub(super) struct Observation<'a> {
    pub value: Result<f64, NotANumber>,
    /// The name and the value of a step count that stands beside the value.
    pub step: Option<(&'a str, f64)>,
}
