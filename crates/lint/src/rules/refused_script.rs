//! Files that sbatch refuses before it reads a directive.

use rankwise_jobs::sbatch::Refusal;
use rankwise_model::finding::Code;

use crate::context::Context;
use crate::report::Report;
use crate::script::Script;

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
}
