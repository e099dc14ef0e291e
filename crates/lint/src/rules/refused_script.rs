//! Files that sbatch refuses before it reads a directive, or that a node cannot start.

use rankwise_jobs::sbatch::Refusal;
use rankwise_model::finding::Code;

use crate::context::Context;
use crate::report::Report;
use crate::script::Script;
use crate::wording::excerpt;

pub(super) fn check(script: &Script, _: &Context, report: &mut Report) {
    let name = shell_words::quote(&script.name);
    // A line has room for one finding, and a missing `#!` may be only a symptom of the encoding.
    for &refusal in script.refusals.iter().rev() {
        let (line, fault, advice) = match refusal {
            Refusal::Empty => (1, "is empty", "Start it with the line: #!/bin/bash".to_owned()),
            Refusal::NoInterpreter if script.has_byte_order_mark => (
                1,
                "has a byte order mark before its #! line",
                format!("Remove the mark with: sed -i '1s/^\\xef\\xbb\\xbf//' {name}"),
            ),
            Refusal::NoInterpreter => (
                1,
                "does not start with #!",
                "Make this its very first line: #!/bin/bash".to_owned(),
            ),
            Refusal::NulByte { line } => (
                line,
                "contains a NUL byte, as UTF-16 and binary files do",
                "Save it as UTF-8 text.".to_owned(),
            ),
            Refusal::DosLineEnd { line } => (
                line,
                "has DOS line ends (CRLF)",
                format!("Convert it with: sed -i 's/\\r$//' {name}"),
            ),
        };
        report.error(
            Code::RefusedScript,
            line,
            format!("sbatch refuses the script, because it {fault}"),
            advice,
        );
    }
    check_interpreter(script, report);
}

/// sbatch accepts anything after `#!`, and the job fails once it has waited in the queue.
fn check_interpreter(script: &Script, report: &mut Report) {
    let Some(interpreter) = script.line(1).strip_prefix("#!") else { return };
    if interpreter.contains('\r') {
        let message = "the lines end with CR alone, so all of the script counts as its #! line";
        let advice =
            format!("Convert it with: sed -i 's/\\r/\\n/g' {}", shell_words::quote(&script.name));
        report.error(Code::RefusedScript, 1, message, advice);
    } else if !interpreter.trim_start().starts_with(['/', '.', '<', '{']) {
        let message = "the job fails at its start, because the #! line has no absolute path";
        let advice = format!("Write: #!/usr/bin/env {}", excerpt(&script.interpreter.name));
        report.error(Code::RefusedScript, 1, message, advice);
    }
}
