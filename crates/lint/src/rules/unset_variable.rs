//! Variables that are empty where they are used: the script's own before their assignment, and those
//! that Slurm sets only for an option that the job lacks.

use std::collections::HashSet;

use rankwise_model::finding::Code;

use crate::context::Context;
use crate::programs::{is_usually_inherited, may_set_any_variable, sources_own_code};
use crate::report::{Report, warning_if};
use crate::script::Script;
use crate::shell::{AssignmentKind, Command, Provenance, VariableRead};
use crate::wording::excerpt;

/// Slurm sets each of these variables only if one of its options is given.
const SET_BY_OPTIONS: [(&str, &[&str]); 5] = [
    ("SLURM_CPUS_PER_TASK", &["cpus-per-task", "tres-per-task"]),
    ("SLURM_NTASKS_PER_NODE", &["ntasks-per-node"]),
    ("SLURM_GPUS_PER_NODE", &["gpus-per-node"]),
    ("SLURM_GPUS_PER_TASK", &["gpus-per-task", "tres-per-task"]),
    ("SLURM_GPUS", &["gpus"]),
];

pub(super) fn check(script: &Script, _: &Context, report: &mut Report) {
    let has_known_options = script.has_directives() && !script.directives.is_heterogeneous();
    let missing: Vec<_> = SET_BY_OPTIONS
        .into_iter()
        .filter(|(_, options)| {
            has_known_options && !options.iter().any(|name| script.options().has(name))
        })
        .collect();
    // Only a variable's first use is judged, and none after the script has allowed for an unset one.
    let mut settled = HashSet::new();
    let (mut has_sourced, mut has_loaded_modules) = (false, false);
    for command in script.commands() {
        for read in command.reads.iter().filter(|read| read.provenance == Provenance::Environment) {
            if read.has_default || command.is_test() {
                settled.insert(read.name.as_str());
            }
            let has_effect = command.scope.is_in_sequence() && !command.only_prints();
            if !has_effect || !settled.insert(read.name.as_str()) {
                continue;
            }
            if let Some((name, options)) = missing.iter().find(|(name, _)| *name == read.name) {
                let message = format!(
                    "Slurm sets {name} only with --{}, which the script does not have",
                    options[0]
                );
                let advice =
                    format!("Add #SBATCH --{}=N, or give a default: ${{{name}:-1}}", options[0]);
                report.info(Code::UnsetVariable, read.line, message, advice);
            } else if let Some(assigning) = later_assignment(script, command, read) {
                let message = format!(
                    "{} is still empty here, because line {} sets it later",
                    read.name, assigning.line
                );
                let advice =
                    format!("Move that line above this one: {}", excerpt(&assigning.source));
                // A script may redirect a module's variable, which it then exports again.
                let is_exported = assigning.assignments.iter().any(|it| it.is_exported);
                let may_have_value = has_sourced || has_loaded_modules && is_exported;
                report.add(
                    warning_if(!may_have_value),
                    Code::UnsetVariable,
                    read.line,
                    message,
                    advice,
                );
            }
        }
        has_sourced |= sources_own_code(command);
        has_loaded_modules |= may_set_any_variable(command);
    }
}

/// Returns the command that gives the variable its first value, if that is too late for `read`.
fn later_assignment<'a>(
    script: &'a Script,
    reading: &Command,
    read: &VariableRead,
) -> Option<&'a Command> {
    let (command, assignment) = script.assignments_to(&read.name).next()?;
    // `A=$A:more` builds on an inherited value, and `OLD=$A` saves one.
    let builds_on_itself = assignment.value.to_string().contains(&format!("${{{}", read.name));
    let saves_it = reading.assignments.first().is_some_and(|it| it.name.contains(&read.name));
    let is_late = command.line > reading.last_line
        && command.scope.is_unconditional()
        && assignment.kind == AssignmentKind::Plain;
    let may_be_inherited = builds_on_itself
        || saves_it
        || is_usually_inherited(&read.name)
        || read.name.starts_with("SLURM");
    (is_late && !may_be_inherited).then_some(command)
}
