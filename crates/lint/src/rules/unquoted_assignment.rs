//! `COMMAND=singularity exec ..`, which runs `exec ..` and leaves `COMMAND` unset.

use std::collections::HashMap;

use rankwise_model::finding::Code;

use crate::context::Context;
use crate::programs::is_usually_inherited;
use crate::report::Report;
use crate::script::Script;
use crate::shell::{AssignmentKind, Provenance};
use crate::wording::excerpt;

pub(super) fn check(script: &Script, _: &Context, report: &mut Report) {
    let mut last_unset_read = HashMap::new();
    for command in script.commands().iter().filter(|command| command.scope.is_in_sequence()) {
        let unset = command
            .reads
            .iter()
            .filter(|it| it.provenance == Provenance::Environment && !it.has_default);
        last_unset_read.extend(unset.map(|read| (read.name.as_str(), read.line)));
    }
    for command in script.commands() {
        let ([assignment], [program, ..]) = (&command.assignments[..], &command.words[..]) else {
            continue;
        };
        let name = assignment.name.as_str();
        // `A=$A program` passes on a variable that the script expects to inherit.
        let passes_it_on =
            command.reads.iter().any(|read| read.name == name) || is_usually_inherited(name);
        if let Some(&read_line) = last_unset_read.get(name)
            && assignment.kind == AssignmentKind::Prefix
            && read_line > command.last_line
            && !passes_it_on
            // Manuals write `ARGS=[your arguments]`.
            && !assignment.value.known_start().starts_with('[')
        {
            let value = command.source.split_once('=').map_or("", |(_, value)| value);
            let (cause, advice) = if value.starts_with([' ', '\t']) {
                ("with a blank after the =", format!("Write: {name}={}", excerpt(value)))
            } else {
                ("without quotes", format!("Write: {name}=\"{}\"", excerpt(value)))
            };
            let message = format!(
                "{cause}, this runs \"{}\" at once as a command, and {name} is empty on \
                 line {read_line}",
                excerpt(&program.value)
            );
            report.warning(Code::UnquotedAssignment, command.line, message, advice);
        }
    }
}
