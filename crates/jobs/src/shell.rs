//! Text for bash, in which users' words stay words.

use std::borrow::Cow;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use rankwise_model::env::Env;

use crate::expandable::Piece;
use crate::{Expandable, loading};

pub fn quote(word: &str) -> Cow<'_, str> {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "_-+=:,./@%".contains(c);
    if !word.is_empty() && word.chars().all(is_plain) {
        return word.into();
    }
    format!("'{}'", word.replace('\'', r"'\''")).into()
}

pub fn join(words: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    words.into_iter().map(|word| quote(word.as_ref()).into_owned()).join(" ")
}

/// Expands the variables in a path. The error is the name of one that is unset or empty.
pub fn expand(path: &str, variables: &Env) -> Result<String, String> {
    let not_empty = variables.pairs().filter(|(_, value)| !value.is_empty()).collect();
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

/// Loads, and then becomes `then`, or else the user's shell. That one is worth having even if a
/// module is missing, and bash loads after its own start-up file, which may purge modules.
///
/// `env` has for each variable another that holds its [`expansion`], since all users can read a
/// command line.
pub fn session(
    folder: &Path,
    source: &[PathBuf],
    modules: &[String],
    env: &[(&str, &str)],
    then: &[String],
) -> String {
    let on_failure = if then.is_empty() { ":" } else { "exit 1" };
    let mut start = format!("cd {}\n", quote(&folder.to_string_lossy()))
        + &loading::for_session(source, modules, on_failure);
    if !env.is_empty() {
        // One `export` expands all values before it changes a variable.
        let settings = env.iter().map(|(name, holder)| format!("{name}=${holder}")).join(" ");
        let holders = env.iter().map(|(_, holder)| holder).join(" ");
        start += &format!("eval \"export {settings}\" || {on_failure}\nunset {holders}\n");
    }
    if !then.is_empty() {
        return format!("{{\n{start}}} >&2\nexec {}\n", join(then));
    }
    let start_up = quote(&format!("[ ! -r ~/.bashrc ] || source ~/.bashrc\n{start}")).into_owned();
    format!(
        "if [[ ${{SHELL:-bash}} = *bash && -t 0 ]]; then exec bash --rcfile <(printf %s {start_up}); fi\n\
         {start}exec \"${{SHELL:-bash}}\"\n"
    )
}

/// The program of that name in the folders of a `PATH`.
pub fn find_on(path: Option<impl AsRef<OsStr>>, program: &str) -> Option<PathBuf> {
    std::env::split_paths(&path?).map(|folder| folder.join(program)).find(|file| file.is_file())
}

/// The file that a shell in `workdir` with these variables would run for `name`.
pub fn find_program(name: &str, workdir: &Path, variables: &Env) -> Option<PathBuf> {
    if name.contains('/') { Some(workdir.join(name)) } else { find_on(variables.get("PATH"), name) }
}

/// On this process's own `PATH`.
pub fn is_on_path(program: &str) -> bool {
    find_on(std::env::var_os("PATH"), program).is_some()
}
