//! One simple command, and the circumstances in which it runs.

use std::ops::Range;
use std::rc::Rc;

use super::value::Value;

/// The shells whose syntax is that of bash, or near it.
pub(crate) const SHELLS: [&str; 5] = ["bash", "sh", "dash", "ksh", "zsh"];

/// A simple command. The head of a `for` or a `case`, a test and `((..))` also count as one, with
/// their keyword for a name. A line that only assigns is a command without words.
#[derive(Debug, Clone, Default)]
pub struct Command {
    pub line: u32,
    pub last_line: u32,
    /// The command as it is written, without the body of a here-document.
    pub source: String,
    /// The name and the arguments, after expansion and word splitting.
    pub words: Vec<Word>,
    pub assignments: Vec<Assignment>,
    pub redirections: Vec<Redirection>,
    pub reads: Vec<VariableRead>,
    pub scope: Scope,
    /// The indices of the commands in the code that it gives to `bash -c`, `eval` or `trap`.
    pub inner: Range<usize>,
}

#[derive(Debug, Clone)]
pub struct Word {
    pub value: Value,
    pub line: u32,
    /// The shell makes exactly one word of it. That is not certain with a glob, with braces, or with
    /// an unknown part outside quotes.
    pub is_single: bool,
}

#[derive(Debug, Clone)]
pub struct Assignment {
    pub name: String,
    pub value: Value,
    pub kind: AssignmentKind,
    pub is_exported: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum AssignmentKind {
    /// `NAME=value`, alone or after `export`, `local` and the like.
    Plain,
    /// `NAME=value command`, which lasts only for that command.
    Prefix,
    /// `export NAME`, `read NAME`, `for NAME in`, `${NAME:=default}` and the like.
    Implicit,
}

#[derive(Debug, Clone)]
pub struct Redirection {
    pub kind: RedirectionKind,
    /// The descriptor before the operator, as in `2>`.
    pub descriptor: Option<u32>,
    /// The file, the other descriptor, or the text of a here-document.
    pub target: Value,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum RedirectionKind {
    Input,
    Output,
    Append,
    /// `&>` or `&>>`.
    OutputAndError {
        appends: bool,
    },
    /// `>&` or `<&`, which copy or close a descriptor.
    Duplicate,
    HereDocument,
}

/// One expansion of a variable.
#[derive(Debug, Clone)]
pub struct VariableRead {
    pub name: String,
    pub line: u32,
    pub provenance: Provenance,
    /// The script allows for an unset variable, as `${NAME:-default}` does.
    pub has_default: bool,
    /// The text after `:-` or `:=`, if it is known.
    pub default_text: Option<String>,
    /// The element that `${NAME[index]}` asks for, if the index is known.
    pub element: Option<Element>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Provenance {
    /// The script has set the variable, or may have.
    Script,
    /// The script has not set the variable so far, so it is inherited or unset.
    Environment,
    /// A child shell reads a variable that its parent has set without exporting it.
    NotExported,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Element {
    pub index: i64,
    /// The array's length, if it is known.
    pub length: Option<usize>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Scope {
    pub shell: ShellKind,
    /// The function in whose body the command stands. A body is listed where it is defined.
    pub function: Option<Rc<str>>,
    /// It stands in a branch of `if` or `case`, or after `&&` or `||`.
    pub is_conditional: bool,
    pub is_in_loop: bool,
    pub is_in_background: bool,
    /// It stands in `$(..)`, in backquotes or in `<(..)`.
    pub is_in_substitution: bool,
    /// Its output goes into a pipe.
    pub is_piped: bool,
    /// A failure does not go unnoticed: the status is tested, or `set -e` ends the script.
    pub is_checked: bool,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum ShellKind {
    /// The shell that Slurm starts on the job's first node.
    #[default]
    Batch,
    /// A shell that a command starts with `bash -c`.
    Child,
    /// The batch shell while it runs the code of a `trap`.
    Trap,
}

impl Scope {
    /// Tells whether the batch shell runs the command at the place where it is written.
    pub fn is_in_sequence(&self) -> bool {
        self.shell == ShellKind::Batch && self.function.is_none()
    }

    /// Tells whether the command is also a statement of its own, and not a part of another's words.
    pub fn is_statement(&self) -> bool {
        self.is_in_sequence() && !self.is_in_substitution
    }

    /// Tells whether the batch shell runs the command exactly once, where it is written.
    pub fn is_unconditional(&self) -> bool {
        self.is_in_sequence() && !self.is_conditional && !self.is_in_loop
    }
}

impl Command {
    /// Returns the program's name without its directory, if it is known.
    pub fn name(&self) -> Option<&str> {
        self.words.first()?.value.file_name()
    }

    pub fn is(&self, name: &str) -> bool {
        self.name() == Some(name)
    }

    pub fn is_one_of(&self, names: &[&str]) -> bool {
        self.name().is_some_and(|name| names.contains(&name))
    }

    pub fn arguments(&self) -> &[Word] {
        self.words.get(1..).unwrap_or_default()
    }

    /// Returns the arguments that do not start with a dash.
    pub fn operands(&self) -> impl DoubleEndedIterator<Item = &Value> {
        let values = self.arguments().iter().map(|word| &word.value);
        values.filter(|value| !value.known_start().starts_with('-'))
    }

    /// Tells whether the text occurs in the command or in its here-document.
    pub fn mentions(&self, text: &str) -> bool {
        self.source.contains(text)
            || self.redirections.iter().any(|it| it.target.known_text().contains(text))
    }

    /// Tells whether the command does no more than write to the job's log. `: <<END` is a long comment.
    pub fn only_prints(&self) -> bool {
        let is_captured = self.scope.is_piped
            || self.scope.is_in_substitution
            || self.redirections.iter().any(|it| it.kind != RedirectionKind::HereDocument);
        let prints_document = self.is_one_of(&["cat", ":"]) && self.arguments().is_empty();
        (self.is_one_of(&["echo", "printf"]) || prints_document) && !is_captured
    }

    /// Tells whether this is `[`, `[[`, `((`, `test` or the head of a `case`.
    pub fn is_test(&self) -> bool {
        self.is_one_of(&["[", "[[", "((", "test", "case"])
    }
}

impl Word {
    pub fn text(&self) -> Option<&str> {
        self.value.text()
    }

    pub fn is_shell(&self) -> bool {
        self.value.file_name().is_some_and(|name| SHELLS.contains(&name))
    }
}
