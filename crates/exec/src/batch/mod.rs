//! Code that runs in the batch script, or in `rankwise run`.

pub(crate) mod attempt;
pub(crate) mod backend;
pub(crate) mod code_version;
pub(crate) mod context;
pub(crate) mod control;
pub(crate) mod launch;
pub(crate) mod local_scheduler;
mod machine;
pub(crate) mod output;
pub(crate) mod queued;
pub(crate) mod resource_request;
pub(crate) mod slots;
