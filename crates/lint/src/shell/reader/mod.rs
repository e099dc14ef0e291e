//! Reads a script's shell code into commands.
//!
//! One [`Reader`] does all of it, and each file has the part of it that reads one level of the
//! grammar: statements, simple commands, and words.

mod builtins;
mod parameters;
mod simple_command;
mod state;
mod statements;
mod words;

use self::state::Reader;
use super::command::Command;
use super::source::Source;
use super::syntax_tree::visit;
use crate::slurm_variables::JobEnv;

#[derive(Debug, Clone, Default)]
pub struct Shell {
    /// The commands in the order in which they are written, except that a substitution comes
    /// before the command in which it stands.
    pub commands: Vec<Command>,
    pub comments: Vec<Comment>,
    /// The first line that could not be understood. Commands from there on may be missing.
    pub unread_line: Option<u32>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Comment {
    pub line: u32,
    /// The comment from its `#` on.
    pub text: String,
}

impl Shell {
    /// `options` are the shell's arguments in the `#!` line.
    pub(crate) fn read(script: &str, options: &[String], job_env: &JobEnv) -> Self {
        let mut reader = Reader::new(Source::of_script(script.to_owned()), job_env);
        reader.set_options(options.iter().map(String::as_str));
        let Some(tree) = reader.parser.parse(&reader.source) else {
            return Self { unread_line: Some(1), ..Self::default() };
        };
        reader.program(&tree);
        let mut comments = Vec::new();
        visit(tree.root_node(), |node| {
            if node.kind() == "comment" {
                let text = reader.source.excerpt(node.byte_range());
                comments.push(Comment { line: reader.source.line_at(node.start_byte()), text });
            }
            !node.is_error()
        });
        Self { commands: reader.commands, comments, unread_line: reader.unread_line }
    }
}
