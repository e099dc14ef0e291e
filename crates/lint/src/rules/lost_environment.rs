//! `--export=NONE`, which also keeps the script's own environment from its steps.

use rankwise_model::finding::Code;

use crate::context::Context;
use crate::launch::Launcher;
use crate::programs::may_set_any_variable;
use crate::report::Report;
use crate::script::Script;
use crate::wording::option;

pub(super) fn check(script: &Script, _: &Context, report: &mut Report) {
    let Some(export) = script.options().get("export") else { return };
    let mut items = export.value.as_deref().unwrap_or_default().split(',');
    if items.any(|item| item.eq_ignore_ascii_case("ALL")) || !script.is_fully_read() {
        return;
    }
    let first_setup = script.commands().iter().position(|command| {
        may_set_any_variable(command) || command.assignments.iter().any(|it| it.is_exported)
    });
    if let Some(first_setup) = first_setup
        && !script.mentions("SLURM_EXPORT_ENV")
        && !script.mentions("SRUN_EXPORT_ENV")
    {
        let mut steps =
            script.launches.iter().filter(|it| it.launcher == Launcher::Srun && it.is_understood);
        if let Some(launch) =
            steps.find(|launch| launch.command >= first_setup && !launch.has("export"))
        {
            let message = format!(
                "srun inherits {} from the job, so its tasks get none of the modules and \
                 variables that the script sets, unless the site sets SLURM_EXPORT_ENV",
                option(export)
            );
            report.info(
                Code::LostEnvironment,
                launch.line,
                message,
                "Add before it: export SLURM_EXPORT_ENV=ALL",
            );
        }
    }
    let runs_bare_python =
        |name: Option<&str>| matches!(name, Some("python" | "python3" | "torchrun"));
    if !script.commands().iter().any(may_set_any_variable)
        && let Some((_, command)) =
            script.work().find(|(_, it)| it.words.iter().any(|word| runs_bare_python(word.text())))
    {
        let message = format!(
            "with {}, an environment that you activate before submitting does not reach the job",
            option(export)
        );
        report.info(
            Code::LostEnvironment,
            command.line,
            message,
            "Activate it in the script: source ENVIRONMENT/bin/activate",
        );
    }
}
