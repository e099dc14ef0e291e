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

/// An attempt's metrics as far as it has got.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct MetricProgress {
    /// The value is `None` if the program has printed `nan` or an infinity last.
    pub values: Vec<(String, Option<f64>)>,
    pub curves: Vec<(String, Curve)>,
}

impl MetricProgress {
    pub fn values_or_nan(&self) -> Vec<(String, f64)> {
        self.values.iter().map(|(name, value)| (name.clone(), value.unwrap_or(f64::NAN))).collect()
    }
}
