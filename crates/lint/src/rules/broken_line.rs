//! A long command that ends early, so that its remaining options are run as a command.

use itertools::Itertools;
use rankwise_model::finding::Code;

use crate::context::Context;
use crate::report::Report;
use crate::script::Script;
use crate::shell::{Command, is_footnote_mark};
use crate::wording::excerpt;

pub(super) fn check(script: &Script, _: &Context, report: &mut Report) {
    let is_option = |command: &Command| {
        let name = command.source.trim_start_matches('-');
        name != command.source && name.starts_with(char::is_alphabetic)
    };
    // People keep spare options below a final `exit`.
    let ends_script = |command: &Command| command.is("exit") && command.scope.is_unconditional();
    let reached = script.commands().iter().take_while(|command| !ends_script(command));
    for (before, command) in reached.filter(|it| it.scope.is_in_sequence()).tuple_windows() {
        // Of the pieces of one command, only the first is reported.
        if !is_option(command) || is_option(before) {
            continue;
        }
        let previous = script.line(command.line - 1).trim_start();
        if previous.split_whitespace().next_back().is_some_and(is_footnote_mark) {
            continue;
        }
        let advice = if previous.starts_with('#') || previous.is_empty() {
            "Remove the comment or the blank line above from the middle of the command."
        } else {
            "End the line above with a backslash, and put nothing after it, not even a blank."
        };
        let option = excerpt(command.source.split_whitespace().next().unwrap_or_default());
        let message = format!(
            "the command above ends before this line, so it runs without {option} and what follows"
        );
        report.warning(Code::BrokenLine, command.line, message, advice);
    }
}
