//! The commands that run jobs and follow them.

mod after;
pub mod cancel;
mod document;
mod edited_job;
pub mod hidden;
pub mod init;
pub mod logs;
mod most_cost;
mod progress;
pub mod resume;
pub mod run;
pub mod script;
pub mod shell;
mod show;
pub mod status;
pub mod submit;
mod task_order;
mod update;
