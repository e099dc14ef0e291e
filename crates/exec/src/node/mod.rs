//! Code that runs once on each node of a task.

pub(crate) mod preflight_agent;
pub(crate) mod processes;
pub(crate) mod protocol;
mod requests;
pub(crate) mod staging_agent;
