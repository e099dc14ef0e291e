//! How the ranks of a node come by their GPUs. The right way depends on the site and on the program.

use rankwise_model::finding::Code;

use crate::context::Context;
use crate::launch::{Launch, Launcher};
use crate::programs::{is_python, is_shell_script};
use crate::report::Report;
use crate::script::Script;
use crate::wording::count;

/// With one of these in it, a script exchanges data between GPUs, or picks a GPU by its local rank.
const NEED_ALL_GPUS: [&str; 5] =
    ["NCCL_", "LOCAL_RANK", "LOCALID", "MPICH_GPU_SUPPORT_ENABLED=1", "MASTER_ADDR"];

pub(super) fn check(script: &Script, _: &Context, report: &mut Report) {
    let options = script.options();
    let need = NEED_ALL_GPUS.iter().find(|text| script.mentions(text));
    let chooses_itself = ["VISIBLE_DEVICES", "LOCALID", "LOCAL_RANK", "rankwise", "mps"]
        .iter()
        .any(|it| script.mentions(it));
    let allows_sharing = script.text.contains("allow-task-sharing");
    let job_binding = options.value("gpu-bind");
    let job_binds = ["gpus-per-task", "ntasks-per-gpu", "tres-bind", "tres-per-task"]
        .iter()
        .any(|name| options.has(name));

    for launch in
        script.launches.iter().filter(|it| it.launcher == Launcher::Srun && it.inner.is_none())
    {
        let step = script.shape_of(launch);
        let Some(ranks @ 2..) = step.tasks_per_node else { continue };
        let is_bound = match launch.text("gpu-bind").or(job_binding) {
            Some(binding) => !binding.ends_with("none"),
            None => {
                job_binds
                    || launch.option(&["gpus-per-task", "ntasks-per-gpu", "gpu-bind"]).is_some()
            }
        };
        if is_bound && need.is_some() && !allows_sharing {
            report.info(
                Code::IsolatedGpus,
                launch.line,
                "where Slurm confines each task to its own GPU, a GPU chosen by local rank is \
                 invalid, and NCCL and MPI cannot copy directly between GPUs",
                "Ask for --gpus-per-node and write: srun --gpu-bind=none rankwise bind -- PROGRAM",
            );
        } else if let Some(gpus @ 2..) = step.gpus_per_node
            && !is_bound
            && !chooses_itself
            && is_compiled_program(launch)
        {
            let message = format!(
                "{ranks} ranks see the same {gpus} GPUs, so all of them use the first unless the \
                 program selects another"
            );
            report.info(
                Code::SharedGpu,
                launch.line,
                message,
                "Write: srun rankwise bind -- PROGRAM",
            );
        }
    }

    let job = script.request.shape;
    let runs_python = script.work().any(|(_, command)| command.source.contains(".py"));
    let may_start_ranks = !script.launches.is_empty()
        || script.work().any(|(_, command)| command.words.iter().any(is_shell_script));
    if let (Some(ranks), Some(gpus)) = (job.tasks_per_node, job.gpus_per_node)
        && ranks > gpus
        && job.nodes > Some(1)
        && runs_python
        && may_start_ranks
        && !chooses_itself
    {
        let message = format!(
            "each node has {ranks} tasks for {}, but NCCL needs a GPU of its own for each rank",
            count(gpus, "GPU")
        );
        let advice = format!("Write: #SBATCH --ntasks-per-node={gpus}");
        report.info(
            Code::SharedGpu,
            script.line_of(&["ntasks-per-node", "ntasks"]),
            message,
            advice,
        );
    }
}

/// Python's frameworks and wrapper scripts usually select a GPU by the local rank.
fn is_compiled_program(launch: &Launch) -> bool {
    let mut later_words = launch.program.iter().skip(1);
    launch.program.first().is_some_and(|name| name.value.known_start().starts_with("./"))
        && !launch.program.iter().any(|word| is_python(word) || is_shell_script(word))
        && !later_words.any(|word| word.value.known_start().starts_with("./"))
}
