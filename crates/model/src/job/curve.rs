//! The course of a metric while a task runs.

use serde::{Deserialize, Serialize};

/// A sample of the finite values that a metric took, in the order in which they were printed.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Curve {
    /// The name of what `x` counts, such as `step` or `epoch`. Without it, `x` numbers the values from 1.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub axis: Option<String>,
    /// The points as `(x, value)`. The first and the last value are always among them.
    pub points: Vec<(f64, f64)>,
}
