//! One attempt to run a task. `lifecycle` gathers the facts, and `final_state` decides on them.

mod checkpoint;
mod deadline;
mod exclusion;
mod files;
mod final_state;
mod fingerprint;
mod lifecycle;
mod metrics;
mod monitor;
mod ranks;
mod reports;
mod staging_agents;

pub use lifecycle::FinishedAttempt;
pub(crate) use lifecycle::run_attempt;
