//! The shell code of a batch script, as a flat list of simple commands.
//!
//! tree-sitter parses the code, and a reader walks the tree once, in the order in which the shell
//! would run it. The reader follows plain assignments and runs nothing. Whatever it cannot know stays
//! in a [`Value`] as an [`Unknown`] part, about which the rules say nothing.

mod arithmetic;
mod command;
mod fields;
mod placeholder;
mod reader;
mod source;
mod syntax_tree;
mod value;
mod variables;

pub(crate) use command::SHELLS;
pub use command::{
    Assignment, AssignmentKind, Command, Element, Provenance, Redirection, RedirectionKind, Scope,
    ShellKind, VariableRead, Word,
};
pub(crate) use placeholder::{is_footnote_mark, placeholders};
pub use reader::{Comment, Shell};
pub use value::{Input, Part, Unknown, Value};
