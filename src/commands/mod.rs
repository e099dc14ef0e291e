//! A module for each subcommand.

pub mod bench;
pub mod bind;
pub mod check;
pub mod clean;
pub mod doctor;
pub mod generate;
pub mod hpl;
pub mod job;
pub mod lint;
pub mod list;
pub mod plan;
pub mod report;
pub mod stacks;
pub mod supervise;
pub mod top;
pub mod topo;
pub mod watch;
pub mod r#where;
