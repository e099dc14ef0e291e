//! One place in a program's output at which a metric has a value.

use super::number::NotANumber;

pub(super) struct Observation<'a> {
    pub value: Result<f64, NotANumber>,
    /// The name and the value of a step count that stands beside the value.
    pub step: Option<(&'a str, f64)>,
}
