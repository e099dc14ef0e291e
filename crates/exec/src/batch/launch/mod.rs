//! Builds the commands that start the ranks of an attempt.

pub(crate) mod commands;
pub(crate) mod job_env;
pub(crate) mod launcher;
pub(crate) mod mpi;
pub(crate) mod own_launcher;
pub(crate) mod supervision;
