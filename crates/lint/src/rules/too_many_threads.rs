//! More OpenMP threads than a task has CPUs.

use rankwise_model::finding::Code;

use crate::context::Context;
use crate::launch::{Launch, Launcher};
use crate::report::Report;
use crate::request::product;
use crate::script::Script;
use crate::wording::count;

const VARIABLE: &str = "OMP_NUM_THREADS";

pub(super) fn check(script: &Script, _: &Context, report: &mut Report) {
    let job = script.request.shape;
    let may_have_more = script.request.is_exclusive || script.options().has("cpus-per-gpu");
    let takes_default = job.cpus_per_task.is_none() && job.tasks.is_some() && !may_have_more;
    let mut compare = |index: usize, cpus: Option<u32>| {
        let Some((command, assignment)) = script.exported_to(index, VARIABLE) else { return };
        match (assignment.value.number(), cpus) {
            (Some(threads), Some(cpus)) if threads > cpus => {
                let message =
                    format!("{threads} threads take turns on the {} of a task", count(cpus, "CPU"));
                let advice = "Write: export OMP_NUM_THREADS=$SLURM_CPUS_PER_TASK";
                report.warning(Code::ThreadsExceedCores, command.line, message, advice);
            }
            (Some(threads @ 2..), None)
                if takes_default
                    && Some(threads)
                        > job.tasks_per_node.filter(|_| script.launches.is_empty()) =>
            {
                let message = format!(
                    "a task has one CPU unless the site allocates whole nodes, so its {threads} threads take turns"
                );
                report.info(
                    Code::ThreadsExceedCores,
                    command.line,
                    message,
                    format!("Add: #SBATCH --cpus-per-task={threads}"),
                );
            }
            _ => {}
        }
    };
    for launch in script.launches.iter().filter(|launch| keeps_threads_and_cpus(script, launch)) {
        compare(launch.command, script.shape_of(launch).cpus_per_task);
    }
    // Without a launcher, the program has the CPUs of all of its node's tasks.
    if let Some((index, _)) = script.work().next_back()
        && script.launches.is_empty()
        && !may_have_more
    {
        compare(index, product(job.cpus_per_task, job.tasks_per_node.or(job.tasks).or(Some(1))));
    }
}

/// Tells whether this is an srun whose line sets neither another number of threads nor masks of its own.
fn keeps_threads_and_cpus(script: &Script, launch: &Launch) -> bool {
    let mut words = script.commands_of(launch).iter().flat_map(|command| &command.words);
    launch.launcher == Launcher::Srun
        && launch.is_understood
        && !launch.has("cpus-per-gpu")
        && !words.any(|word| {
            [VARIABLE, "mask_cpu"].iter().any(|text| word.value.known_text().contains(text))
        })
}
