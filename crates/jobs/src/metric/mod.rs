//! Metrics: the numbers that are taken from what a task has printed or written.
//!
//! A [`Metric`] describes one. Its [`Series`] reads text and gives a [`Reading`], and formulas are then
//! computed from the readings. Nothing here opens a file.

mod computed;
mod curve;
mod definition;
mod formula;
mod json;
mod number;
mod observation;
mod pattern;
mod series;
#[cfg(test)]
mod tests;

pub use computed::Readings;
pub use definition::{Metric, Take};
pub use series::{Reading, Series};
