//! Builds the commands that start an attempt's ranks and its staging agents.

mod cache;
mod job_env;
mod mpi_program;
mod own_launcher;
mod plan;
mod rank_spec;
mod ranks;

pub(crate) use cache::LaunchCache;
pub(crate) use plan::LaunchPlan;
pub(crate) use ranks::{LaunchFacts, RankCommands};
