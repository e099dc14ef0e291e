//! Reads a user's batch script as sbatch does.
//!
//! [`read_script`] reads the file, and [`Directives::parse`] its `#SBATCH` lines. Where sbatch would
//! stop with an error, the error is kept and the reading goes on, so that one pass shows them all.

mod array;
mod directives;
mod getopt;
mod option_table;
mod options;
mod script_file;
pub mod values;
mod words;

pub use array::{ArraySpec, InvalidArray};
pub use directives::{DirectiveError, Directives, SyntaxError};
pub use getopt::{Argument, Getopt, OptionError, ValuePosition};
pub use option_table::{Arity, OptionTable};
pub use options::{Options, Origin, Setting};
pub use script_file::{MAX_SCRIPT_BYTES, Refusal, read_script};
