//! The supervisor, which is the one process beside each rank, and its sampler.
//!
//! ```text
//! launcher ─ supervisor ─┬─ the command
//!                        └─ sampler
//! ```
//!
//! [`run_rank`] takes a job's rank through all the files in `steps`, and [`Watch`] takes a user's
//! command through the sampling and the profiling only. [`script`] does the same for a user's own
//! batch script. The files in `sampler` run in the sampler's process.

mod drain;
mod error;
pub mod frames;
mod lock;
mod node_leader;
mod print_once;
mod protocol;
mod rank;
mod sampler;
pub mod script;
pub mod spec;
mod steps;
mod watch;

pub use drain::{Drained, drain};
pub use error::Error;
pub use print_once::print_once_per_node;
pub use protocol::{SAMPLER_COMMAND, SamplerMessage, SamplerSettings, Summary};
pub use rank::{Printer, run_rank};
pub use sampler::{Exporter, LiveFeed, LiveService, serve_sampler};
pub use steps::bind::BindRequest;
pub use steps::profiling::ProfileSettings;
pub use watch::Watch;
