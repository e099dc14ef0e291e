//! Chooses the launcher that starts a task's ranks, and builds its command line.
//!
//! The job file's [`LauncherSetting`] and the allocation lead to a choice, which is a pure function.
//! A [`LauncherFinder`] then looks at what is installed, and [`TaskLaunch`] puts both together into
//! the [`LaunchPrefix`] that goes before the command.

mod choice;
mod error;
mod finder;
mod kind;
mod mpirun;
mod output;
mod plugin;
mod prefix;
mod setting;
pub mod srun;
pub mod srun_call;
pub mod srun_env;
mod syntax;

pub use choice::{can_share_allocation, check_supported, needs_allocation};
pub use error::Error;
pub use finder::LauncherFinder;
pub use kind::{LauncherKind, direct_env};
pub use mpirun::{InstalledMpirun, MpirunFlavor};
pub use output::handles_output;
pub use prefix::{LaunchPrefix, TaskLaunch};
pub use setting::{LauncherSetting, launcher_named};
pub use syntax::LauncherSyntax;
