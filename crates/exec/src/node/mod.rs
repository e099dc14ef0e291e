//! Code that runs once on each node of a task.

pub(crate) mod staging_agent;
