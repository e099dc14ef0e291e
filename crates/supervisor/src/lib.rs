//! The supervisor, which is the one process beside each rank, and its sampler.

mod drain;
mod error;
pub mod frames;
pub mod rank;
mod watch;

pub use drain::drain;
pub use error::Error;
pub use watch::{SAMPLER_COMMAND, SamplerMessage, Summary, Watch, WatchRequest, sample};
