//! One attempt at a task.

pub(crate) mod deadline;
pub(crate) mod exclusion;
pub(crate) mod fingerprint;
pub(crate) mod lifecycle;
pub(crate) mod metrics;
pub(crate) mod monitor;
pub(crate) mod ranks;
pub(crate) mod results;
pub(crate) mod staging_agents;
