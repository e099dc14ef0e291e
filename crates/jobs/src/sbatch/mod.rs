//! Reads a user's batch script as sbatch does.
//!
//! [`read_script`] reads the file, and [`Directives::parse`] its `#SBATCH` lines. Where sbatch would
//! stop with an error, the error is kept and the reading goes on, so that one pass shows them all.

mod array;
mod directives;
mod file_pattern;
mod getopt;
mod job_variables;
mod option_table;
mod options;
mod release;
mod script_file;
pub mod values;
mod words;
pub mod wrapper;

pub use array::{ArraySpec, InvalidArray};
pub use directives::{DirectiveError, Directives, SyntaxError};
pub use file_pattern::expand_file_pattern;
pub use getopt::{Argument, Getopt, OptionError, ValuePosition};
pub use job_variables::size_variables;
pub use option_table::{Arity, OptionTable};
pub use options::{Options, Origin, Setting};
pub use release::Release;
pub use script_file::{MAX_SCRIPT_BYTES, Refusal, read_script};
