//! One attempt to run a task. `lifecycle` gathers the facts, and `final_state` decides on them.

mod checkpoint;
mod deadline;
mod exclusion;
mod failure;
mod files;
mod final_state;
mod hang_timeout;
mod lifecycle;
mod monitor;
mod preflight;
mod ranks;
mod reports;
mod script;
mod script_failure;
mod staging_agents;
mod terminal;

pub use deadline::KILL_DELAY;
pub use lifecycle::FinishedAttempt;
pub(crate) use lifecycle::run_attempt;
pub(crate) use script::ScriptAttempt;
