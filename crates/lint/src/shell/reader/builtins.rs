//! The commands that change the shell's variables or options, or that are given code to run.

use std::mem;

use super::state::Reader;
use crate::shell::arithmetic::{is_name, tokens};
use crate::shell::command::{AssignmentKind, Command, Scope, ShellKind, Word};
use crate::shell::source::Source;
use crate::shell::value::Value;
use crate::shell::variables::{Block, Variable};

impl Reader<'_> {
    /// Applies the current command to the shell's state.
    pub(super) fn apply_builtin(&mut self) {
        let arguments = || -> Vec<String> {
            self.current.arguments().iter().map(|word| word.value.to_string()).collect()
        };
        match self.current.name() {
            Some("set") => self.set_options(arguments().iter().map(String::as_str)),
            Some("trap") => self.exits_on_error |= arguments().iter().any(|it| it == "ERR"),
            Some("export") => self.export(&arguments()),
            Some("declare" | "typeset" | "local" | "readonly") => {
                let arguments = arguments();
                if arguments.iter().any(|it| it.starts_with('-') && it.contains('x')) {
                    self.export(&arguments);
                } else {
                    self.assign_each(arguments.iter().map(String::as_str));
                }
            }
            Some("read" | "mapfile" | "readarray" | "getopts" | "unset") => {
                self.assign_each(arguments().iter().map(String::as_str));
            }
            Some("let") => self.assign_each(arguments().iter().flat_map(|it| tokens(it))),
            Some("printf") => {
                if let [option, name, ..] = &arguments()[..]
                    && option == "-v"
                {
                    self.assign_implicitly(name);
                }
            }
            _ => {}
        }
    }

    /// Reads arguments such as `-euo pipefail`.
    pub(super) fn set_options<'o>(&mut self, arguments: impl Iterator<Item = &'o str>) {
        let mut turns_on = true;
        for argument in arguments.take_while(|&argument| argument != "--") {
            let letters = argument.strip_prefix(['-', '+']).filter(|rest| !rest.starts_with('-'));
            if letters.is_some() {
                turns_on = argument.starts_with('-');
            }
            let names =
                |letter, name| argument == name || letters.is_some_and(|it| it.contains(letter));
            if names('e', "errexit") {
                self.exits_on_error = turns_on;
            }
            if names('a', "allexport") {
                self.variables.exports_all = turns_on;
            }
            if argument == "pipefail" {
                self.has_pipefail = turns_on;
            }
        }
    }

    fn assign_each<'n>(&mut self, arguments: impl Iterator<Item = &'n str>) {
        for name in arguments.filter_map(variable_in) {
            self.assign_implicitly(name);
        }
    }

    fn export(&mut self, arguments: &[String]) {
        for assignment in &mut self.current.assignments {
            self.variables.export(&assignment.name);
            assignment.is_exported = true;
        }
        for argument in arguments {
            let Some(name) = variable_in(argument) else { continue };
            self.variables.export(name);
            if name == argument {
                let value = self.scalar(name);
                self.note_assignment(name, value, AssignmentKind::Implicit);
            } else {
                self.assign_implicitly(name);
            }
        }
    }

    /// Reads the code that the command at this index gives to `eval`, `trap` or `bash -c`.
    pub(super) fn read_inner_code(&mut self, index: usize) {
        let command = &self.commands[index];
        let Some((code, line, shell)) = inner_code(command) else { return };
        let Some(source) = Source::of_value(&code, line..=command.last_line) else { return };
        let environment = match shell {
            Some(ShellKind::Child) => variables_given_to_child(command),
            _ => Vec::new(),
        };
        let can_afford = self.can_afford(code.size());
        let outer_source = mem::replace(&mut self.source, source.into());
        let outer_state = (self.exits_on_error, self.has_pipefail, self.latest_pipeline.pop());
        let read = |it: &mut Self| {
            for name in &environment {
                it.variables.set(name, Variable::Uncertain);
            }
            match can_afford.then(|| it.parser.parse(&it.source)).flatten() {
                Some(tree) => it.program(&tree),
                None => it.give_up_at(0),
            }
        };
        let enter = |scope: &mut Scope| scope.shell = shell.unwrap_or(scope.shell);
        match shell {
            Some(ShellKind::Child) => self.in_block(Block::ChildShell, enter, read),
            Some(_) => self.in_block(Block::Deferred, enter, read),
            None => read(self),
        }
        self.source = outer_source;
        if shell.is_some() {
            (self.exits_on_error, self.has_pipefail) = (outer_state.0, outer_state.1);
            self.latest_pipeline = outer_state.2.into_iter().collect();
        }
        self.commands[index].inner = index + 1..self.commands.len();
    }
}

/// Returns the variable that `NAME` or `NAME=value` names.
fn variable_in(argument: &str) -> Option<&str> {
    argument.split('=').next().filter(|name| is_name(name))
}

/// Returns the code, its first line, and the shell that runs it unless that is the current one.
fn inner_code(command: &Command) -> Option<(Value, u32, Option<ShellKind>)> {
    let first = command.arguments().first()?;
    match command.name() {
        Some("eval") => {
            let code = Value::joined(command.arguments().iter().map(|word| &word.value));
            Some((code, first.line, None))
        }
        Some("trap") if !first.value.known_start().starts_with('-') => {
            Some((first.value.clone(), first.line, Some(ShellKind::Trap)))
        }
        Some("echo" | "printf") => None,
        _ => {
            let after_shell = command.words.iter().skip_while(|word| !word.is_shell()).skip(1);
            let is_option = |word: &&Word| word.value.known_start().starts_with('-');
            let mut options = after_shell.clone().take_while(is_option).filter_map(Word::text);
            let code = after_shell.clone().find(|word| !is_option(word))?;
            let takes_code = options.any(|it| !it.starts_with("--") && it.contains('c'));
            takes_code.then(|| (code.value.clone(), code.line, Some(ShellKind::Child)))
        }
    }
}

/// Returns the variables that a command's own line may pass on, as `A=1 srun --export=ALL,B=2` does.
fn variables_given_to_child(command: &Command) -> Vec<String> {
    let before_shell = command.words.iter().take_while(|word| !word.is_shell());
    let in_words =
        before_shell.flat_map(|word| tokens(word.value.known_start())).filter(|it| is_name(it));
    let in_prefix = command.assignments.iter().map(|assignment| assignment.name.as_str());
    in_words.chain(in_prefix).map(str::to_owned).collect()
}
