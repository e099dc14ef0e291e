//! The hidden subcommands through which rankwise starts itself on other nodes.

/// A batch script runs this subcommand, which calls `run_queued_task`. Scripts that are already
/// queued name it, so neither its name nor its arguments may change.
pub const TASK_COMMAND: &str = "job-task";
/// An attempt runs this subcommand on each of its nodes, where it calls `run_staging_agent`.
pub const STAGING_AGENT_COMMAND: &str = "job-staging-agent";
/// An attempt runs this subcommand on each of its nodes, where it calls `run_preflight_agent`.
pub const PREFLIGHT_COMMAND: &str = "job-preflight";
/// The salloc of `rankwise shell` runs this subcommand, which calls `enter_allocation`.
pub const SHELL_COMMAND: &str = "job-shell";
/// The wrapper of a user's batch script runs this subcommand, which calls `run_script`. Scripts that
/// are already queued name it, so neither its name nor its arguments may change.
pub const SCRIPT_COMMAND: &str = "job-script";
/// srun runs this subcommand for each task of a user's batch script, where it calls `run_step_task`.
pub const STEP_TASK_COMMAND: &str = "job-step-task";
/// This subcommand calls `run_observer` on each node of a script that has a step without supervisors.
pub const OBSERVER_COMMAND: &str = "job-observer";
