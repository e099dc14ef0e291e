//! Node-local scratch: inputs go there, and what the program writes comes back.
//!
//! Nothing here deletes or overwrites a file that it did not create. Copying is done
//! in this process, because a cancelled job's SIGTERM would end a `cp`.

mod baseline;
mod error;
mod file;
mod inputs;
mod interrupt;
mod links;
mod listing;
mod mirror;
mod names;
mod pass;
mod pool;
mod scratch;
mod snapshot;

pub use baseline::Baseline;
pub use error::{Error, Result};
pub use inputs::{Inputs, Visibility};
pub use interrupt::Interrupt;
pub use mirror::Mirror;
pub use names::{DeletedFiles, NameClash, resolve_names};
pub use pass::Destinations;
pub use scratch::ScratchDir;
