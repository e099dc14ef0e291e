//! The commands that start ranks: srun, mpirun, torchrun and their kin.

mod line;
mod options;
mod step;

pub use line::Launch;
pub(crate) use options::PLUGIN_OPTIONS;
pub use options::{LaunchOption, Launcher};
