//! `dirname $0`, which in a job is Slurm's spool directory.

use rankwise_model::finding::Code;

use crate::context::Context;
use crate::programs::is_usually_inherited;
use crate::report::{Report, warning_if};
use crate::script::Script;
use crate::shell::{Command, Input, Part, Value};

pub(super) fn check(script: &Script, _: &Context, report: &mut Report) {
    // A script that also asks Slurm for its place knows of the difference.
    let knows_of_it =
        ["scontrol show job", "SLURM_SUBMIT_DIR"].iter().any(|text| script.mentions(text));
    if !script.has_directives() || knows_of_it {
        return;
    }
    let is_own_path =
        |value: &Value| value.inputs().any(|input| Input::OWN_PATH.contains(&input.name));
    let cuts_own_path = |value: &Value| {
        let is_cut = |part: &Part| matches!(part, Part::Unknown(it) if it.source.ends_with("%/*}"));
        is_own_path(value) && value.parts().iter().any(is_cut)
    };
    let takes_directory = |command: &Command| {
        let mut values = command.operands().chain(command.assignments.iter().map(|it| &it.value));
        command.scope.is_unconditional()
            && values
                .any(|value| cuts_own_path(value) || command.is("dirname") && is_own_path(value))
    };
    // Together with `basename`, it only rebuilds the script's own path.
    if let Some(index) = script.commands().iter().position(takes_directory)
        && let line = script.commands()[index].line
        && !script.line(line).contains("basename")
    {
        report.add(
            warning_if(depends_on_result(script, index)),
            Code::ScriptDirectory,
            line,
            "Slurm runs a copy of the script in its spool directory, so this is not the directory \
             of your files",
            "Submit from that directory, and write: $SLURM_SUBMIT_DIR",
        );
    }
}

/// Returns false if the result of the command at this index goes only into a variable that is at most
/// printed, or into a search path, where a wrong entry does no harm by itself.
fn depends_on_result(script: &Script, index: usize) -> bool {
    let statement = script.commands()[index..].iter().find(|it| !it.scope.is_in_substitution);
    let is_own_path = |value: &Value| value.inputs().any(|it| Input::OWN_PATH.contains(&it.name));
    let mut assignments = statement.into_iter().flat_map(|command| &command.assignments);
    let Some(assignment) = assignments.find(|it| is_own_path(&it.value)) else { return true };
    let mut reads =
        script.commands().iter().filter(|it| !it.only_prints()).flat_map(|command| &command.reads);
    let is_search_path =
        assignment.name.ends_with("PATH") && is_usually_inherited(&assignment.name);
    !is_search_path && (assignment.is_exported || reads.any(|read| read.name == assignment.name))
}
