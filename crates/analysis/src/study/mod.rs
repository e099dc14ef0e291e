//! Compares tasks with each other: repeats, a sweep's combinations, the points of a scaling study,
//! a baseline, and nodes.

mod analysis;
mod axis;
mod baseline;
mod best;
mod check_baseline;
mod comparison;
mod metric_kind;
#[cfg(test)]
mod node_tests;
mod nodes;
mod provenance;
mod reference;
mod rows;
mod run;
mod scaling;
mod slow_nodes;
mod slow_repeats;
mod sweep;
#[cfg(test)]
mod tests;
mod unjudged;

pub use analysis::{Analysis, BaselineResults, TaskRef};
pub use axis::ScalingAxis;
pub(crate) use best::first_directed_metric;
pub use best::{Combination, Lead, Ranking, Standing};
pub use check_baseline::{CheckBaseline, RateChange};
pub use comparison::{Comparison, ComparisonOutcome};
pub use provenance::{NodeGroup, Provenance};
pub use rows::{Pooled, Row, bench_rows, measurement_row};
pub use run::RunData;
pub use scaling::{ScalingCurve, ScalingPoint};
pub use sweep::{Best, BestTask, Sweep};
