//! Variables that the script sets for a program or a child shell, and does not export.

use std::collections::HashSet;

use rankwise_model::finding::Code;

use crate::context::Context;
use crate::programs::{is_usually_inherited, may_set_any_variable};
use crate::report::Report;
use crate::script::Script;
use crate::shell::{AssignmentKind, Command, Provenance, ShellKind};
use crate::wording::excerpt;

/// Only libraries read variables with these prefixes.
const FOR_LIBRARIES: [&str; 6] = ["OMP_", "MKL_", "NCCL_", "MPICH_", "UCX_", "FI_"];
/// A variable with one of these suffixes is more likely the script's own note of an installation.
const OF_DIRECTORIES: [&str; 4] = ["_PATH", "_DIR", "_HOME", "_ROOT"];

pub(super) fn check(script: &Script, _: &Context, report: &mut Report) {
    let sets_any_in_child = |command: &Command| {
        command.scope.shell == ShellKind::Child && may_set_any_variable(command)
    };
    if !script.is_fully_read() || script.commands().iter().any(sets_any_in_child) {
        return;
    }
    let reads = || script.commands().iter().flat_map(|command| &command.reads);
    for read in
        reads().filter(|read| read.provenance == Provenance::NotExported && !read.has_default)
    {
        let name = &read.name;
        let is_inherited = script
            .assignments_to(name)
            .next()
            .is_some_and(|(command, _)| command.reads.first().is_some_and(|it| it.name == *name));
        if !is_usually_inherited(name) && !is_inherited {
            let message = format!(
                "{name} is empty in the shell that bash -c starts, because it is not exported"
            );
            report.warning(
                Code::UnexportedVariable,
                read.line,
                message,
                format!("Add before the command: export {name}"),
            );
        }
    }

    let assignments = || {
        script
            .commands()
            .iter()
            .flat_map(|command| command.assignments.iter().map(move |it| (command, it)))
    };
    let exported = assignments().filter(|(_, it)| it.is_exported).map(|(_, it)| it.name.as_str());
    let used: HashSet<&str> = reads().map(|read| read.name.as_str()).chain(exported).collect();
    for (command, assignment) in assignments().filter(|(_, it)| it.kind == AssignmentKind::Plain) {
        let name = assignment.name.as_str();
        let is_for_library = FOR_LIBRARIES.iter().any(|prefix| name.starts_with(prefix))
            && !OF_DIRECTORIES.iter().any(|suffix| name.ends_with(suffix));
        if is_for_library && !used.contains(name) {
            let message =
                format!("no program sees {name}, unless your environment has exported it already");
            report.info(
                Code::UnexportedVariable,
                command.line,
                message,
                format!("Write: export {}", excerpt(&command.source)),
            );
        }
    }
}
