//! A warning before the time limit that never reaches the trap, or reaches it too late.

use rankwise_jobs::sbatch::values::{SignalRequest, signal_name};
use rankwise_model::finding::Code;

use crate::context::Context;
use crate::programs::{is_shell_script, sources_own_code};
use crate::report::{Report, warning_if};
use crate::script::Script;
use crate::shell::{Command, ShellKind};
use crate::wording::{excerpt, write_directive};

/// Nothing but `--signal` and scancel sends these to a job.
const USER_SIGNALS: [&str; 3] = ["USR1", "USR2", "URG"];

struct Trap {
    line: u32,
    signal: &'static str,
}

pub(super) fn check(script: &Script, _: &Context, report: &mut Report) {
    if !script.is_fully_read() || !script.has_directives() {
        return;
    }
    let traps = traps(script);
    let user_trap = traps.iter().find(|trap| USER_SIGNALS.contains(&trap.signal));
    let Some(request) = &script.request.signal else {
        if let Some(Trap { line, signal }) = user_trap
            && !script.options().has("signal")
            && !script.mentions("kill")
        {
            let message = format!(
                "no directive asks Slurm for SIG{signal}, so this trap does not run before the \
                 time limit"
            );
            report.info(
                Code::LostSignal,
                *line,
                message,
                format!("Add: #SBATCH --signal=B:{signal}@120"),
            );
        }
        return;
    };
    let SignalRequest { name, is_for_batch_shell, ahead } = *request;
    let line = script.line_of(&["signal"]);
    let to_shell =
        |signal| write_directive("signal", format_args!("B:{signal}@{}", ahead.as_secs()));
    let is_trapped = traps.iter().any(|trap| trap.signal == name);

    if let Some(limit) = script.request.time_limit
        && ahead >= limit
    {
        let message = format!(
            "{} s before the time limit is before the job's start, so SIG{name} comes at once",
            ahead.as_secs()
        );
        report.warning(
            Code::LostSignal,
            line,
            message,
            "Raise --time, or lower the number of seconds in --signal.",
        );
    } else if let (false, Some(trap)) = (is_trapped, user_trap) {
        let message = format!(
            "Slurm sends SIG{name}, but the trap on line {} waits for SIG{}",
            trap.line, trap.signal
        );
        report.add(
            warning_if(is_for_batch_shell),
            Code::LostSignal,
            line,
            message,
            to_shell(trap.signal),
        );
    } else if is_trapped && !is_for_batch_shell {
        let message = format!(
            "without B:, only the job's steps get SIG{name}, so the script's trap does not run \
             for it"
        );
        // The batch shell does get SIGTERM at the time limit itself.
        report.add(warning_if(name != "TERM"), Code::LostSignal, line, message, to_shell(name));
    } else if is_trapped {
        check_foreground(script, name, report);
    } else if is_for_batch_shell {
        check_untrapped(script, name, line, report);
    } else if script.launches.is_empty()
        && !script.work().any(|(_, it)| it.name().is_none() || it.words.iter().any(is_shell_script))
    {
        let message = format!(
            "without B:, only steps that srun starts get SIG{name}, and the script starts none"
        );
        report.warning(Code::LostSignal, line, message, "Start the program with: srun PROGRAM");
    }
}

fn traps(script: &Script) -> Vec<Trap> {
    let sets_handler = |command: &&Command| {
        command.is("trap") && command.scope.shell != ShellKind::Child && !command.inner.is_empty()
    };
    let commands = script.commands().iter().filter(sets_handler);
    commands
        .flat_map(|command| {
            let signals =
                command.arguments().iter().skip(1).filter_map(|word| signal_name(word.text()?));
            signals.map(|signal| Trap { line: command.line, signal })
        })
        .collect()
}

/// bash runs a trap only between commands, or during `wait`.
fn check_foreground(script: &Script, signal: &str, report: &mut Report) {
    let mut work = script.work().map(|(_, command)| command).filter(|it| it.scope.is_statement());
    let launch = script
        .launches
        .last()
        .map(|launch| &script.commands()[launch.command])
        .filter(|it| it.scope.is_in_sequence());
    if !script.commands().iter().any(|command| command.is("wait"))
        && let Some(command) = launch.or_else(|| work.next_back())
        && !command.scope.is_in_background
    {
        let message = format!(
            "the trap for SIG{signal} runs only after this command has ended, since it is in the \
             foreground"
        );
        // A loop of short commands gives the trap its turn between them.
        report.add(
            warning_if(!command.scope.is_in_loop),
            Code::LostSignal,
            command.line,
            message,
            format!("Write: {} & wait", excerpt(&command.source)),
        );
    }
}

fn check_untrapped(script: &Script, signal: &str, line: u32, report: &mut Report) {
    let may_handle_it =
        |command: &Command| command.is_one_of(&["exec", "trap"]) || sources_own_code(command);
    if !script.commands().iter().any(may_handle_it) {
        let message = format!(
            "with B:, SIG{signal} goes only to the batch shell, which has no trap for it, so the \
             program is not warned"
        );
        let advice = "Remove the B: so that the tasks of srun get the signal, or start \
                     the program with: exec PROGRAM";
        // SIGTERM ends the shell, after which Slurm sends SIGTERM to the tasks as well.
        report.add(warning_if(signal != "TERM"), Code::LostSignal, line, message, advice);
    }
}
