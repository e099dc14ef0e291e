//! `dirname $0`, which in a job is Slurm's spool directory.

use rankwise_model::finding::Code;

use crate::context::Context;
use crate::report::Report;
use crate::script::Script;
use crate::shell::{Input, Part, Value};

pub(super) fn check(script: &Script, _: &Context, report: &mut Report) {
    // A script that also asks Slurm for its place knows of the difference.
    if !script.has_directives() || script.mentions("scontrol show job") {
        return;
    }
    let is_own_path =
        |value: &Value| value.inputs().any(|input| Input::OWN_PATH.contains(&input.name));
    let cuts_own_path = |value: &Value| {
        let is_cut = |part: &Part| matches!(part, Part::Unknown(it) if it.source.ends_with("%/*}"));
        is_own_path(value) && value.parts().iter().any(is_cut)
    };
    for command in script.commands().iter().filter(|command| command.scope.is_unconditional()) {
        let mut values = command.operands().chain(command.assignments.iter().map(|it| &it.value));
        if values.any(|value| cuts_own_path(value) || command.is("dirname") && is_own_path(value))
            && !is_harmless(script.line(command.line))
        {
            return report.warning(
                Code::ScriptDirectory,
                command.line,
                "Slurm runs a copy of the script in its spool directory, so this is not the directory of your files",
                "Submit from that directory, and write: $SLURM_SUBMIT_DIR",
            );
        }
    }
}

/// A line may fall back on the directory only outside a job, or may rebuild the script's own path.
fn is_harmless(line: &str) -> bool {
    line.contains("SLURM_SUBMIT_DIR") || line.contains("basename")
}
