//! Compares tasks with each other: repeats, the points of a scaling study, a baseline, and nodes.

mod analysis;
mod baseline;
mod best;
mod comparison;
mod metric_kind;
mod nodes;
mod reference;
mod rows;
mod run;
mod scaling;
mod slow_repeats;
#[cfg(test)]
mod tests;
mod unjudged;

pub use analysis::{Analysis, TaskRef};
pub use best::{Combination, Lead, Ranking, Standing};
pub use comparison::{Comparison, ComparisonOutcome};
pub use rows::{Row, bench_rows, measurement_row};
pub use run::RunData;
pub use scaling::{ScalingCurve, ScalingPoint};
