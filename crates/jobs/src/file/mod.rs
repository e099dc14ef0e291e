//! Reads job files. Whatever can be known to be wrong is refused here, with its file and line.

mod cases_file;
mod command_line;
mod conflicts;
mod container;
mod default_name;
mod env;
mod error;
mod excerpts;
mod forms;
pub mod keys;
mod launch;
mod layer;
mod layers;
mod parameter_names;
mod parameters;
mod required_files;
mod resolve;
mod resolver;
mod scope;
mod templates;
mod text_file;
mod toml_errors;
mod tree;

pub use default_name::of_command as name_of_command;
pub use error::{JobError, nearest};
pub use keys::schema;
pub use layer::Layer;
pub use resolve::{ResolvedJob, resolve};
pub use text_file::read_text;

/// The job file that `init` writes.
pub const STARTER: &str = include_str!("starter.toml");
