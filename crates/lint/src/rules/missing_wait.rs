//! Work in the background, which Slurm kills when the script ends.

use rankwise_model::finding::Code;

use crate::context::Context;
use crate::programs::is_work;
use crate::report::{Report, warning_if};
use crate::script::Script;
use crate::shell::{Command, ShellKind};

pub(super) fn check(script: &Script, _: &Context, report: &mut Report) {
    let commands = script.commands();
    let in_background =
        script.work().rfind(|(_, it)| it.scope.is_in_background && it.scope.is_in_sequence());
    let Some((index, command)) =
        in_background.filter(|_| script.is_fully_read() && script.has_directives())
    else {
        return;
    };
    let may_wait = |(at, other): (usize, &Command)| {
        let is_later =
            at > index || !other.scope.is_in_sequence() && other.scope.shell != ShellKind::Child;
        // A `sleep` in the loop that starts the work only spaces the starts out.
        let polls = other.is("sleep") && !(other.scope.is_in_loop && command.scope.is_in_loop);
        is_later && (other.is_one_of(&["wait", "kill", "pkill", "tail", "read"]) || polls)
    };
    if commands.iter().enumerate().any(may_wait) {
        return;
    }
    // Beside later work in the foreground, it may be a server or a monitor that is meant to be killed.
    let is_last = !commands[index..]
        .iter()
        .any(|it| is_work(it) && !it.scope.is_in_background && it.scope.is_in_sequence());
    if is_last || is_one_of_several_steps(script, index) {
        report.add(
            warning_if(is_last),
            Code::MissingWait,
            command.line,
            "the script does not wait for this command, and Slurm kills it when the script ends",
            "Add as the last line: wait",
        );
    }
}

/// Recognizes `srun app 1 & srun app 2`, where the first may well be the slower.
fn is_one_of_several_steps(script: &Script, index: usize) -> bool {
    let mut launches = script.launches.iter().skip_while(|launch| launch.command != index);
    let mut next_program = || launches.next()?.program.first()?.text();
    next_program().is_some_and(|program| next_program() == Some(program))
}
