//! Finds out which launcher has started a process, and which rank the process is.

mod context;
mod identity;
mod launchers;
mod local_size;

pub use context::{Ancestor, LaunchContext};
pub use identity::{RankIdentity, RankOverrides};
pub use launchers::DetectedLauncher;
pub(crate) use launchers::is_daemon;
