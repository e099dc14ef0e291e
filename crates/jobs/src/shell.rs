//! Quotes text for bash, and finds programs as a shell would.

use std::borrow::Cow;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use rankwise_model::env::Env;

use crate::Expandable;
use crate::expandable::Piece;

pub(crate) fn needs_no_quotes(c: char) -> bool {
    c.is_ascii_alphanumeric() || "_-+=:,./@%".contains(c)
}

pub fn quote(argument: &str) -> Cow<'_, str> {
    if !argument.is_empty() && argument.chars().all(needs_no_quotes) {
        return argument.into();
    }
    format!("'{}'", argument.replace('\'', r"'\''")).into()
}

/// Returns the command line that a shell would split into `argv`.
pub fn join(argv: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    argv.into_iter().map(|argument| quote(argument.as_ref()).into_owned()).join(" ")
}

/// Expands the variables in a path. The error is the name of one that is unset or empty.
pub fn expand(path: &str, env: &Env) -> Result<String, String> {
    let not_empty = env.pairs().filter(|(_, value)| !value.is_empty()).collect();
    Expandable::new(path).expand(&not_empty).map_err(|unset| unset.0)
}

/// Returns one word of shell code that expands as `text` does, and fails if a variable is unset.
pub fn expansion(text: &Expandable) -> String {
    let code = |piece| match piece {
        Piece::Literal(text) | Piece::ShellSyntax(text) => quote(text).into_owned(),
        Piece::Variable(name) => format!("\"${{{name}?}}\""),
    };
    text.pieces().map(code).collect()
}

/// Looks for a program in the directories of `path`, the value of a `PATH` variable.
pub fn find_on(path: Option<impl AsRef<OsStr>>, program: &str) -> Option<PathBuf> {
    std::env::split_paths(&path?).map(|dir| dir.join(program)).find(|file| file.is_file())
}

/// Returns the file that a shell in `workdir` with this environment would run for `name`.
pub fn find_program(name: &str, workdir: &Path, env: &Env) -> Option<PathBuf> {
    if name.contains('/') { Some(workdir.join(name)) } else { find_on(env.get("PATH"), name) }
}

/// Tells whether a program is on this process's own `PATH`.
pub fn is_on_path(program: &str) -> bool {
    find_on(std::env::var_os("PATH"), program).is_some()
}
