//! The file for `source`, which has the script's first lines as far as they need a shell.
//!
//! It runs once for all tasks of a process, and without the script's arguments. A line that cannot do
//! so is left out if keys do its work, and is an obstacle otherwise.

use std::collections::{BTreeSet, HashSet};

use itertools::Itertools;
use rankwise_jobs::shell;
use rankwise_lint::Script;
use rankwise_lint::shell::Command;

use crate::Paths;
use crate::draft::Obstacle;

/// A command in the lines of the shell file.
pub(crate) struct Preparation<'a> {
    pub command: &'a Command,
    pub is_staging: bool,
    /// The job would do the same without this command.
    pub is_in_keys: bool,
}

pub(crate) struct ShellFile<'a> {
    script: &'a Script,
    /// The first line that the file does not have.
    end_line: u32,
    left_out: BTreeSet<u32>,
}

impl<'a> ShellFile<'a> {
    pub(crate) fn of(
        script: &'a Script,
        preparations: &[Preparation],
        end_line: u32,
    ) -> Result<Self, Obstacle> {
        let mut left_out = BTreeSet::new();
        let mut missing_variables = HashSet::new();
        for line in preparations.chunk_by(|a, b| a.command.line == b.command.line) {
            let Some(obstacle) = line.iter().find_map(|it| it.obstacle(script, &missing_variables))
            else {
                continue;
            };
            if !can_be_left_out(script, line) {
                return Err(obstacle);
            }
            left_out.insert(obstacle.line);
            let assignments = line.iter().flat_map(|it| &it.command.assignments);
            missing_variables.extend(assignments.map(|it| it.name.as_str()));
        }
        Ok(Self { script, end_line, left_out })
    }

    pub(crate) fn leaves_out(&self, line: u32) -> bool {
        self.left_out.contains(&line)
    }

    pub(crate) fn text(&self, paths: &Paths) -> String {
        let Self { script, end_line, .. } = *self;
        let first_line = script.directives.first_command_line.unwrap_or(1);
        let name = script.name.replace(char::is_control, " ");
        let mut text = format!(
            "# Lines {first_line} to {} of {name}. The job file sources them.\n",
            end_line - 1
        );
        let stops_at_errors = |option: &String| !option.starts_with("--") && option.contains('e');
        if script.interpreter.arguments.iter().any(stops_at_errors) {
            text += "set -e\n";
        }
        for directory in paths.submit_directory.into_iter().chain(script.options().value("chdir")) {
            text += &format!("cd {}\n", shell::quote(directory));
        }
        let copy = |line| {
            let prefix = if self.leaves_out(line) { "# Now in the job file: " } else { "" };
            format!("{prefix}{}\n", script.line(line))
        };
        // A file for `source` fails the task if its last command does, and a script goes on.
        text + &(first_line..end_line).map(copy).join("") + "true\n"
    }
}

impl Preparation<'_> {
    /// Returns why the command cannot be in a shell file that lacks the `missing_variables`.
    fn obstacle(&self, script: &Script, missing_variables: &HashSet<&str>) -> Option<Obstacle> {
        let command = self.command;
        let has_argument = command.source.match_indices('$').any(|(at, _)| {
            command.source[at + 1..]
                .trim_start_matches('{')
                .starts_with(|it: char| it.is_ascii_digit() || "@*#".contains(it))
        });
        let names_read = command.reads.iter().map(|read| read.name.as_str());
        let may_read_any = command.is_one_of(&["source", ".", "eval"]);
        // `export NAME` counts as an assignment.
        let names_set = command.assignments.iter().map(|it| it.name.as_str());
        let reason = if names_read.clone().any(|name| name.starts_with("SLURM_ARRAY_")) {
            "it prepares each element of its array in a shell"
        } else if command.is("exit") && !self.is_failing_exit(script) {
            "it may exit before its program"
        } else if has_argument && !command.is("awk") {
            "it has arguments"
        } else if self.is_staging
            || command.scope.is_in_background
            || may_read_any && !missing_variables.is_empty()
            || names_read.chain(names_set).any(|name| missing_variables.contains(name))
        {
            "its preparations need a shell"
        } else {
            return None;
        };
        Some(Obstacle::at(command, reason))
    }

    /// An `exit` in a file for `source` fails the task, which is right only after an error.
    fn is_failing_exit(&self, script: &Script) -> bool {
        match self.command.arguments().first() {
            Some(status) => status.text() != Some("0"),
            None => script.line(self.command.line).contains("||"),
        }
    }
}

/// Returns whether the commands of one line are one whole statement, which keys replace.
fn can_be_left_out(script: &Script, line: &[Preparation]) -> bool {
    let outer = line.iter().map(|it| it.command).filter(|it| !it.scope.is_in_substitution);
    let is_whole_line = |command: &Command| {
        command.line == command.last_line
            && script.line(command.line).trim_start().starts_with(&command.source)
    };
    // The lines that follow need the directory.
    line.iter().all(|it| it.is_in_keys && !it.command.is("cd"))
        && outer.exactly_one().is_ok_and(is_whole_line)
}
