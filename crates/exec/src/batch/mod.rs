//! Code that runs in the batch script, or in `rankwise run`.

mod allocation_end;
pub(crate) mod attempt;
mod backend;
pub(crate) mod code_version;
mod context;
pub(crate) mod control;
pub(crate) mod grant;
mod launch;
pub(crate) mod local_scheduler;
mod machine;
pub(crate) mod output;
pub(crate) mod queued;
mod requeue;
mod resource_request;
mod slots;
