//! A fixed list of GPUs, which replaces the list that Slurm has set.

use rankwise_model::finding::Code;

use crate::context::Context;
use crate::programs::VISIBLE_GPU_VARIABLES;
use crate::report::{Report, warning_if};
use crate::script::Script;
use crate::shell::AssignmentKind;
use crate::wording::count;

pub(super) fn check(script: &Script, _: &Context, report: &mut Report) {
    let Some(gpus) = script.request.shape.gpus_per_node else { return };
    // An exclusive job has all of a node's GPUs, however few it asks for.
    let shares_node = !script.request.is_exclusive;
    for name in VISIBLE_GPU_VARIABLES {
        let is_set_once = script.assignments_to(name).nth(1).is_none();
        for (command, assignment) in
            script.assignments_to(name).filter(|(it, _)| it.scope.is_in_sequence())
        {
            let Some(indices) = assignment.value.numbers() else { continue };
            let mut add = |is_certain, consequence: String| {
                let message =
                    format!("this replaces the {name} that Slurm has set, and {consequence}");
                let advice = format!("Remove the assignment to {name}.");
                report.add(warning_if(is_certain), Code::FixedGpus, command.line, message, advice);
            };
            let is_for_whole_job =
                is_set_once && command.scope.is_unconditional() && !command.scope.is_in_background;
            // Where other GPUs are hidden, a list that starts with all of the job's own does no harm.
            let starts_with_own = indices.iter().copied().take(gpus as usize).eq(0..gpus);
            if let Some(index) = indices.iter().find(|&&index| index >= gpus && shares_node) {
                let own = count(gpus, "GPU");
                add(
                    !starts_with_own,
                    format!(
                        "the job has {own} on a node, so GPU {index} is hidden or another job's"
                    ),
                );
            } else if is_for_whole_job && indices.len() < gpus as usize {
                let is_for_all_work =
                    assignment.kind != AssignmentKind::Prefix || script.work().nth(1).is_none();
                add(
                    is_for_all_work,
                    format!(
                        "the program sees only {} of the job's {gpus} GPUs on a node",
                        indices.len()
                    ),
                );
            } else if is_for_whole_job && shares_node && starts_with_own {
                add(
                    false,
                    "unless the site confines jobs to their GPUs, these may be another job's"
                        .to_owned(),
                );
            }
        }
    }
}
