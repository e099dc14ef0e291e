//! A job's life.
//!
//! ```text
//! run ─────────────────────┐                   ┌─ a keeper on each node: scratch, in and out
//! submit ─ queue ─ task ───┴─ drive ─ attempt ─┤
//!                                              └─ launcher ─ bind ─ supervisor ─ the command
//! ```
//!
//! Every step is written to the record before it is taken, so `status` needs no process to be alive.

mod batch;
mod error;
mod job_run;
mod login;
mod node;
mod status;
mod subcommands;

pub use batch::attempt::lifecycle::Finished;
pub use batch::local_scheduler::{Event, Plan};
pub use batch::queued::run_queued_task;
pub use error::{Error, Result};
pub use job_run::JobRun;
pub use login::cancel::cancel;
pub use login::shell::session;
pub use login::submission::Submission;
pub use login::submit::Submitter;
pub use node::staging_agent::{Channel, keep};
pub use status::job_status::JobStatus;
pub use status::unfinished::unfinished_jobs;
pub use subcommands::{STAGING_AGENT_COMMAND, TASK_COMMAND};
