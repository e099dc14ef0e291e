//! What runs have cost, how much of that was wasted, and what to request next time.
//!
//! An attempt costs all that it holds, for as long as it holds it, as in a scheduler's accounting.

mod ledger;
mod next_request;
mod task;

#[cfg(test)]
mod tests;

pub use ledger::{Cost, CostReport, Idle, PointCost};
pub use next_request::{NextRequest, Reduction};
pub use task::TaskCost;
pub(crate) use task::{AttemptCost, AttemptFacts, Request};
