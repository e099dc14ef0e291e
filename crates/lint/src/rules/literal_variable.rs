//! One of Slurm's variables that is quoted once too often, so that a program gets its name.

use rankwise_model::finding::Code;

use crate::context::Context;
use crate::programs::{is_python, is_shell_script, is_work};
use crate::report::Report;
use crate::script::Script;
use crate::shell::{ShellKind, Word};
use crate::slurm_variables;

/// These pass their arguments to a shell, which expands them.
const EXPANDING: [&str; 11] = [
    "singularity",
    "apptainer",
    "ssh",
    "pdsh",
    "parallel",
    "xargs",
    "sbatch",
    "su",
    "watch",
    "envsubst",
    "conda",
];

pub(super) fn check(script: &Script, _: &Context, report: &mut Report) {
    let may_expand = |word: &Word| {
        is_shell_script(word)
            || word.value.file_name().is_some_and(|name| EXPANDING.contains(&name))
    };
    for command in script.commands().iter().filter(|it| is_work(it) && it.inner.is_empty()) {
        // Of another program, nobody knows what it does with its arguments.
        let runs_python = command.words.iter().any(is_python);
        if !runs_python || command.name().is_none() || command.words.iter().any(may_expand) {
            continue;
        }
        for word in command.arguments() {
            let text = word.value.known_text();
            let names = text.split('$').skip(1).filter_map(|rest| {
                rest.trim_start_matches('{')
                    .split(|it: char| !it.is_ascii_uppercase() && it != '_')
                    .next()
            });
            if let Some(name) = names.filter_map(slurm_variables::find).next()
                && !text.trim().contains(' ')
            {
                let message =
                    format!("no shell expands ${name} here, so the program gets that very text");
                let advice = match command.scope.shell {
                    ShellKind::Child => {
                        format!("Inside single quotes, write it without a backslash: ${name}")
                    }
                    _ => format!(
                        "Write \"${name}\", or let each task expand it: srun bash -c 'PROGRAM ... \
                         ${name}'"
                    ),
                };
                report.warning(Code::LiteralVariable, word.line, message, advice);
            }
        }
    }
}
