//! Code that runs where the user types a command, which on a cluster is a login node.

pub(crate) mod cancel;
mod layout;
pub(crate) mod most_cost;
mod script;
mod setup;
pub(crate) mod shell;
pub(crate) mod stopping;
pub(crate) mod submission;
pub(crate) mod submit;
mod trial;
