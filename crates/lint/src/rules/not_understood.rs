//! Says where the reading of the shell code has stopped, so that silence is not taken for approval.

use rankwise_model::finding::Code;

use crate::context::Context;
use crate::report::Report;
use crate::script::Script;

pub(super) fn check(script: &Script, _: &Context, report: &mut Report) {
    if let Some(line) = script.shell.unread_line {
        report.info(
            Code::NotUnderstood,
            line,
            "the shell code from here on could not be parsed, so some rules were not applied",
            format!("Look for a syntax error with: bash -n {}", shell_words::quote(&script.name)),
        );
    }
}
