//! `--cpus-per-task`, which srun inherits from the job in all releases but 22.05 and 23.02.

use rankwise_jobs::sbatch::Release;
use rankwise_model::finding::Code;

use crate::context::Context;
use crate::launch::Launcher;
use crate::report::{Report, warning_if};
use crate::script::Script;
use crate::wording::write_directive;

const VARIABLE: &str = "SRUN_CPUS_PER_TASK";

pub(super) fn check(script: &Script, context: &Context, report: &mut Report) {
    let release = context.release();
    let assignment = script.assignments_to(VARIABLE).next();
    if let Some(cpus @ 2..) = script.request.shape.cpus_per_task
        && let Some(release) = release.filter(|release| !release.srun_inherits_cpus_per_task())
        && assignment.is_none()
    {
        for launch in
            script.launches.iter().filter(|it| it.launcher == Launcher::Srun && it.is_understood)
        {
            // A step of one task on each node gets the node's whole allocation anyway.
            let is_alone =
                script.shape_of(launch).tasks_per_node == Some(1) && !launch.has("exact");
            let has_own_masks =
                launch.text("cpu-bind").is_some_and(|it| it.contains("mask") || it.contains("no"));
            if !launch.has("cpus-per-task") && !is_alone && !has_own_masks {
                let message = format!(
                    "in Slurm {release}, srun does not inherit --cpus-per-task, so a task may get \
                     one CPU instead of {cpus}"
                );
                report.warning(
                    Code::CpusNotInherited,
                    launch.line,
                    message,
                    "Write: srun --cpus-per-task=$SLURM_CPUS_PER_TASK",
                );
            }
        }
    }
    if let Some((command, assignment)) = assignment
        && let Some(cpus) = assignment.value.number()
        && script.has_directives()
        && !script.options().has("cpus-per-task")
    {
        let message = format!(
            "{VARIABLE} was a workaround for Slurm 22.05 and 23.02, and it neither allocates CPUs \
             nor sets SLURM_CPUS_PER_TASK"
        );
        let is_obsolete = release.is_some_and(Release::srun_inherits_cpus_per_task);
        report.add(
            warning_if(is_obsolete),
            Code::CpusNotInherited,
            command.line,
            message,
            write_directive("cpus-per-task", cpus),
        );
    }
}
