//! A fixed list of GPUs, which replaces the list that Slurm has set.

use rankwise_model::finding::Code;

use crate::context::Context;
use crate::programs::VISIBLE_GPU_VARIABLES;
use crate::report::{Report, warning_if};
use crate::script::Script;
use crate::wording::count;

pub(super) fn check(script: &Script, _: &Context, report: &mut Report) {
    let Some(gpus) = script.request.shape.gpus_per_node else { return };
    for name in VISIBLE_GPU_VARIABLES {
        let is_set_once = script.assignments_to(name).nth(1).is_none();
        for (command, assignment) in
            script.assignments_to(name).filter(|(it, _)| it.scope.is_in_sequence())
        {
            let Some(list) = assignment.value.text() else { continue };
            let Ok(indices) = list.split(',').map(str::parse).collect::<Result<Vec<u32>, _>>()
            else {
                continue;
            };
            let listed = indices.len() as u32;
            let is_for_whole_job =
                is_set_once && command.scope.is_unconditional() && !command.scope.is_in_background;
            let (consequence, is_certain) = match indices.iter().find(|&&index| index >= gpus) {
                // An exclusive job has all of a node's GPUs, however few it asks for.
                Some(index) if !script.request.is_exclusive => (
                    format!(
                        "the job has {} on a node, so GPU {index} is hidden from it or belongs to another job",
                        count(gpus, "GPU")
                    ),
                    true,
                ),
                _ if listed < gpus && is_for_whole_job => (
                    format!("the program sees only {listed} of the job's {gpus} GPUs on a node"),
                    true,
                ),
                _ if is_for_whole_job && !script.request.is_exclusive && indices.is_sorted() => (
                    "unless the site confines jobs to their GPUs, these may be another job's"
                        .to_owned(),
                    false,
                ),
                _ => continue,
            };
            let message = format!("this replaces the {name} that Slurm has set, and {consequence}");
            report.add(
                warning_if(is_certain),
                Code::FixedGpus,
                command.line,
                message,
                format!("Remove the assignment to {name}."),
            );
        }
    }
}
