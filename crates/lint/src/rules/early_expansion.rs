//! A task's own number, which the batch shell expands before any task exists.

use rankwise_model::finding::Code;

use crate::context::Context;
use crate::launch::{Launch, Launcher};
use crate::programs::VISIBLE_GPU_VARIABLES;
use crate::report::{Report, warning_if};
use crate::script::Script;
use crate::shell::{Input, RedirectionKind, ShellKind, Value};
use crate::slurm_variables::OF_TASK;

/// Programs take their rank from these.
const RANK_VARIABLES: [&str; 4] = ["RANK", "LOCAL_RANK", "NODE_RANK", "GROUP_RANK"];

pub(super) fn check(script: &Script, _: &Context, report: &mut Report) {
    // Without directives, the file may be a wrapper that srun starts in each task.
    if !script.has_directives() {
        return;
    }
    for launch in
        script.launches.iter().filter(|it| matches!(it.launcher, Launcher::Srun | Launcher::Mpirun))
    {
        let command = &script.commands()[launch.command];
        let step = script.shape_of(launch);
        if step.tasks == Some(1) || command.scope.shell == ShellKind::Child {
            continue;
        }
        let is_wrong = |input: &Input| match input.name {
            "SLURM_NODEID" => step.nodes != Some(1),
            "SLURM_LOCALID" => step.tasks_per_node != Some(1),
            name => OF_TASK.contains(&name),
        };
        let on_line = launch
            .program
            .iter()
            .map(|word| &word.value)
            .chain(command.redirections.iter().map(|it| &it.target));
        for input in on_line.flat_map(Value::inputs).filter(is_wrong) {
            report_input(input, !ignores_node_rank(launch), report);
        }
        for name in RANK_VARIABLES.into_iter().chain(VISIBLE_GPU_VARIABLES) {
            // torchrun sets these anew for its workers.
            if let (Some((_, assignment)), None) =
                (script.exported_to(launch.command, name), &launch.inner)
                && let Some(input) = assignment.value.inputs().find(is_wrong)
            {
                report_input(input, true, report);
            }
        }
    }
    let here_documents = script.commands().iter().flat_map(|command| &command.redirections);
    for document in here_documents.filter(|it| {
        it.kind == RedirectionKind::HereDocument && it.target.known_start().starts_with("#!")
    }) {
        for input in document.target.inputs().filter(|input| OF_TASK.contains(&input.name)) {
            let message = format!(
                "the batch shell expands ${} while it writes this wrapper, so it is 0 in every \
                 task",
                input.name
            );
            report.warning(
                Code::EarlyExpansion,
                input.line,
                message,
                format!("Write: \\${}", input.name),
            );
        }
    }
}

/// With the c10d backend, torchrun numbers the nodes itself.
fn ignores_node_rank(launch: &Launch) -> bool {
    launch.node_launcher().is_some_and(|it| {
        it.text("rdzv-backend") == Some("c10d")
            && it.option(&["node-rank", "machine-rank"]).is_some()
    })
}

fn report_input(Input { name, line }: Input, has_effect: bool, report: &mut Report) {
    let message = format!(
        "the batch shell expands ${name} before the tasks start, so it is 0 in all of them"
    );
    let advice = format!(
        "Let each task expand it, inside single quotes: srun bash -c 'PROGRAM ... ${name}'"
    );
    report.add(warning_if(has_effect), Code::EarlyExpansion, line, message, advice);
}
