//! An array's variables in a job that is no array.

use rankwise_model::finding::Code;

use crate::context::Context;
use crate::report::{Report, warning_if};
use crate::script::Script;
use crate::shell::{Command, Provenance, Value};

const PREFIX: &str = "SLURM_ARRAY_";

pub(super) fn check(script: &Script, context: &Context, report: &mut Report) {
    if script.options().has("array") || !script.has_directives() {
        return;
    }
    let reads = || {
        script
            .commands()
            .iter()
            .flat_map(|command| command.reads.iter().map(move |read| (command, read)))
            .filter(|(_, read)| read.name.starts_with(PREFIX))
    };
    let allows_for_it = reads().any(|(command, read)| {
        read.has_default || command.is_test() || read.provenance == Provenance::Script
    });
    let Some((_, first)) =
        reads().find(|(command, _)| !command.only_prints()).filter(|_| !allows_for_it)
    else {
        return;
    };

    let removes_shared_path = |command: &Command| {
        let is_shared = |value: &Value| {
            value.inputs().any(|input| input.name.starts_with(PREFIX))
                && !value.inputs().any(|it| ["SLURM_JOB_ID", "SLURM_JOBID"].contains(&it.name))
        };
        command.is("rm") && command.operands().any(is_shared)
    };
    let removal = script.commands().iter().find(|command| removes_shared_path(command));
    let consequence = removal.map_or(String::new(), |rm| {
        format!(", and line {} removes a path that all such jobs share", rm.line)
    });
    let message = format!(
        "the script has no --array, so {} is empty unless sbatch is given one{consequence}",
        first.name
    );
    let advice = "Add #SBATCH --array=0-N. To tell jobs apart, $SLURM_JOB_ID \
                     works with and without an array.";
    // Many scripts get their --array on sbatch's command line.
    report.add(warning_if(context.is_submitting), Code::NotAnArray, first.line, message, advice);
}
