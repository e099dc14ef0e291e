//! Runs, submits, follows and cancels the tasks of a job.
//!
//! ```text
//! login/             batch/                                  node/
//! submit ─ queue ─── job-task ─┐                          ┌─ a staging agent on each node
//!                    run ──────┴─ local scheduler ─ attempt
//!                                                         └─ launcher ─ supervisor ─ command
//! ```
//!
//! Each folder is named after the place where its code runs, and `status/` runs anywhere. Every step
//! is written to the record before it is taken, so `status` needs no process to be alive. `script/`
//! has the other way of a job, for a user's own batch script.

mod batch;
mod chain;
mod error;
mod fingerprint;
mod job_run;
mod login;
mod metrics;
mod node;
mod runs;
mod script;
mod snapshot;
mod status;
mod subcommands;

pub use batch::attempt::{FinishedAttempt, KILL_DELAY};
pub use batch::local_scheduler::{LocalScheduler, RunEvent};
pub use batch::queued::run_queued_task;
pub use error::{Error, Result};
pub use job_run::JobRun;
pub use login::cancel::cancel;
pub use login::most_cost::MostCost;
pub use login::shell::{Session, enter_allocation, session};
pub use login::stopping::{StopPhase, stop_phases};
pub use login::submission::Submission;
pub use login::submit::{SubmitEvent, Submitter};
pub use node::preflight_agent::run_preflight_agent;
pub use node::protocol::RequestChannel;
pub use node::staging_agent::run_staging_agent;
pub use runs::cleaning::{Deletion, Protection, is_false_start, is_idle_since, plan_deletions};
pub use runs::listing::{ListedRun, Listing, RunContent, Source, list_runs};
pub use runs::lookup::{runs_called, tasks_of_job_id};
pub use runs::name::name_of_run;
pub use script::batch_shell::run_script;
pub use script::inherited::InheritedVariables;
pub use script::observer::{observe_task, run_observer};
pub use script::shim::Shim;
pub use script::step_task::run_step_task;
pub use script::submit::ScriptSubmission;
pub use snapshot::{note_on_written_files, reserve_snapshot};
pub use status::job_status::JobStatus;
pub use status::unfinished::unfinished_jobs;
pub use status::wait::wait_for_tasks;
pub use subcommands::{
    OBSERVER_COMMAND, PREFLIGHT_COMMAND, SCRIPT_COMMAND, SHELL_COMMAND, STAGING_AGENT_COMMAND,
    STEP_TASK_COMMAND, TASK_COMMAND,
};
