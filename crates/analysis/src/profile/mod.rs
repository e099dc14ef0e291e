//! Says where the time of a task's ranks went, and which of it was lost.
//!
//! Each rank's profile is reduced to a [`RankProfile`] as it is read. [`Diagnosis`] then joins the
//! steady state of each rank with its GPU's counters and with the other ranks, because a wait
//! matters only if it leaves something idle.

mod balance;
mod bottlenecks;
mod diagnosis;
mod digest;
mod extra_work;
mod gpu_use;
mod growth;
mod imbalance;
mod phrases;
mod steady;
mod steps;
#[cfg(test)]
mod tests;

pub use balance::Efficiency;
pub use diagnosis::{Diagnosis, RankTime};
pub use digest::{RankProfile, TaskProfile};
pub(crate) use growth::TimeSpent;
pub use steady::Place;
