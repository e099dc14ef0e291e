//! Collects the stacks of a task's ranks through the record, merges them, and finds hangs in them.
//!
//! `rankwise stacks` and the node that suspects a hang both take a [`StackSnapshot`]. Only that and the
//! reading of saved stacks do I/O.

mod describe;
mod detector;
mod finding;
mod merge;
mod saved;
mod snapshot;
#[cfg(test)]
mod tests;

pub use describe::{name_ranks, place_and_call, rounded_duration};
pub use detector::{HANG_SECONDS, HangDetector, Verdict, shortest_stall};
pub use finding::{drop_symptoms_of_hang, hang_finding, hang_findings};
pub use merge::{merge, unknown_ranks};
pub use saved::{Source, TaskStacks, current_or_saved, may_be_running, of_script};
pub use snapshot::StackSnapshot;
