//! A failure of the program that Slurm never learns of, because a later command succeeds.

use rankwise_model::finding::Code;

use crate::context::Context;
use crate::report::Report;
use crate::script::Script;
use crate::shell::Command;

pub(super) fn check(script: &Script, _: &Context, report: &mut Report) {
    let is_step = |command: &Command| command.scope.is_statement();
    let Some((index, work)) = script.work().rfind(|(_, command)| is_step(command)) else { return };
    if work.scope.is_checked
        || work.scope.is_in_background
        || work.is("exec")
        || !script.is_fully_read()
        || !script.has_directives()
    {
        return;
    }
    let mut later = script.commands()[index + 1..].iter().filter(|command| is_step(command));
    let Some(last) = later.clone().next_back() else { return };
    // Very many scripts end with an `echo`. It is mentioned only where the status evidently matters.
    let mails_failures = script.settings().any(|it| {
        it.name == "mail-type"
            && it.value.as_ref().is_some_and(|types| types.to_uppercase().contains("FAIL"))
    });
    let tidies_up = later.any(|command| command.is_one_of(&["cp", "mv", "rsync", "tar", "rm"]));
    let consequence = "so Slurm records it as COMPLETED even if this command fails";
    if work.scope.is_piped && last.is("tee") {
        let message = format!("the job's exit status is that of tee, {consequence}");
        report.info(Code::LostExitStatus, work.line, message, "Add at the top: set -o pipefail");
    } else if (tidies_up || mails_failures) && !work.scope.is_piped && work.scope.is_unconditional()
    {
        let message = format!("the job's exit status is that of line {}, {consequence}", last.line);
        report.info(
            Code::LostExitStatus,
            work.line,
            message,
            "Put status=$? on the next line, and end the script with: exit $status",
        );
    }
}
