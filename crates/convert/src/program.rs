//! Finds the one command that does a script's work, and accounts for the lines after it.

use rankwise_lint::Script;
use rankwise_lint::shell::{Command, ShellKind};

use crate::draft::{Draft, Obstacle};

/// Returns the index of the command.
pub(crate) fn find(script: &Script) -> Result<usize, Obstacle> {
    let at_line = |line, reason: &str| Obstacle { line, reason: reason.to_owned() };
    if !script.interpreter.is_shell() {
        return Err(at_line(1, "it is not written for bash"));
    }
    if let Some(line) = script.shell.unread_line {
        return Err(at_line(line, "this line cannot be read"));
    }
    if let Some(trap) = script.commands().iter().find(|command| command.is("trap")) {
        return Err(Obstacle::at(trap, "it has a trap"));
    }
    // The commands in `$(..)` belong to an assignment, and those in `bash -c` to their launch.
    let mut work = script.work().filter(|(_, command)| {
        !command.scope.is_in_substitution && command.scope.shell == ShellKind::Batch
    });
    let (index, command) = work.next().ok_or_else(|| at_line(1, "it starts no program"))?;
    if let Some((_, second)) = work.next() {
        return Err(Obstacle::at(second, "it starts more than one program"));
    }
    if !command.scope.is_unconditional() {
        return Err(Obstacle::at(command, "its program runs in a branch, a loop or a function"));
    }
    let has_piped_input = script.commands()[..index]
        .last()
        .is_some_and(|it| it.scope.is_piped && !it.scope.is_in_substitution);
    if has_piped_input {
        return Err(Obstacle::at(command, "its program reads from a pipe"));
    }
    Ok(index)
}

/// Returns what rankwise has in place of a command that only informs, if it is one.
pub(crate) fn replacement_of_report(command: &Command) -> Option<&'static str> {
    const REPORTS: [&str; 9] =
        ["hostname", "pwd", "env", "printenv", "which", "lscpu", "nproc", "whoami", "uname"];
    let first_argument = command.arguments().first().and_then(|word| word.text());
    if first_argument == Some("dmon") && command.is("nvidia-smi") {
        return Some("rankwise samples the GPUs of every task: rankwise report.");
    }
    if command.scope.is_piped
        || command.scope.is_in_substitution
        || !command.redirections.is_empty()
    {
        None
    } else if command.is("date") {
        Some("rankwise records the start and the time of every task.")
    } else if command.only_prints()
        || command.is_one_of(&REPORTS)
        || command.is_one_of(&["nvidia-smi", "rocm-smi"]) && first_argument.is_none()
        || command.is_one_of(&["module", "ml"]) && first_argument == Some("list")
    {
        Some("rankwise records each task's command, nodes, GPUs and modules.")
    } else {
        None
    }
}

/// A job file has no commands after its own, so each of them is either needless or listed.
pub(crate) fn account_for_rest(
    script: &Script,
    program: usize,
    is_staging: impl Fn(usize) -> bool,
    draft: &mut Draft,
) {
    let commands = script.commands();
    let first_later = commands[program].inner.end.max(program + 1);
    let has_monitor =
        commands[..program].iter().any(|it| it.is("nvidia-smi") && it.scope.is_in_background);
    let first_line = commands[program].last_line + 1;
    let mut is_accounted_for = vec![false; script.text.lines().count() + 2];
    for (index, command) in commands.iter().enumerate().skip(first_later) {
        let replacement = match command.name() {
            _ if is_staging(index) => Some(None),
            // It sets a variable that no program will see.
            None if command.words.is_empty() && command.redirections.is_empty() => Some(None),
            Some("date") if command.scope.is_in_substitution => Some(None),
            Some("wait") => Some(None),
            Some("exit") => Some(Some("A task has the exit status of its command.")),
            Some("kill") if has_monitor => Some(Some("rankwise ends its own sampling.")),
            _ => replacement_of_report(command).map(Some),
        };
        let replacement = replacement.filter(|_| command.scope.is_unconditional());
        for line in command.line..=command.last_line {
            is_accounted_for[line as usize] = true;
            match replacement {
                None => draft.untranslated(line, ""),
                Some(Some(remark)) if line == command.line => draft.replaced(line, remark),
                Some(_) => {}
            }
        }
    }
    // These are keywords such as `fi`, and the text of here-documents.
    for (number, line) in (1..).zip(script.text.lines()).skip(first_line as usize - 1) {
        let is_code = !line.trim().is_empty() && !line.trim_start().starts_with('#');
        if is_code && !is_accounted_for[number as usize] {
            draft.untranslated(number, "");
        }
    }
}
