//! More OpenMP threads than a task has CPUs.

use rankwise_model::finding::Code;

use crate::context::Context;
use crate::launch::{Launch, Launcher};
use crate::report::{Report, warning_if};
use crate::script::Script;
use crate::wording::count;

const VARIABLE: &str = "OMP_NUM_THREADS";

pub(super) fn check(script: &Script, _: &Context, report: &mut Report) {
    let job = script.request.shape;
    let may_have_more = script.request.is_exclusive || script.options().has("cpus-per-gpu");
    // By default a task has one CPU, but some sites allocate whole nodes.
    let by_default = job.tasks.is_some() && job.cpus_per_task.is_none() && !may_have_more;
    let mut compare = |command: usize, cpus_per_task: Option<u32>, tasks: u32| {
        let Some((assigning, assignment)) = script.exported_to(command, VARIABLE) else { return };
        let cpus = cpus_per_task.unwrap_or(1).saturating_mul(tasks);
        let Some(threads) = assignment.value.number().filter(|&threads| threads > cpus) else {
            return;
        };
        if cpus_per_task.is_some() {
            let message =
                format!("{threads} threads take turns on the {} of a task", count(cpus, "CPU"));
            let is_as_in_job = cpus_per_task == job.cpus_per_task;
            let advice = if is_as_in_job {
                "Write: export OMP_NUM_THREADS=$SLURM_CPUS_PER_TASK".to_owned()
            } else {
                format!("Start the launch line with: OMP_NUM_THREADS={cpus}")
            };
            // One of several steps may be a helper without threads, which is given fewer CPUs.
            let is_certain = is_as_in_job || script.working_launches().nth(1).is_none();
            report.add(
                warning_if(is_certain),
                Code::ThreadsExceedCores,
                assigning.line,
                message,
                advice,
            );
        } else if by_default {
            let message = format!(
                "a task has one CPU unless the site allocates whole nodes, so its {threads} \
                 threads take turns"
            );
            let advice = format!("Add: #SBATCH --cpus-per-task={threads}");
            report.info(Code::ThreadsExceedCores, assigning.line, message, advice);
        }
    };
    for launch in script.launches.iter().filter(|launch| keeps_threads_and_cpus(script, launch)) {
        let step = script.shape_of(launch);
        // With other ranks than the job has tasks, mpirun divides the CPUs in its own way.
        if launch.launcher == Launcher::Srun || step.cpus_per_task.is_some() {
            compare(launch.command, step.cpus_per_task, 1);
        }
    }
    // Without a launcher, the program has the CPUs of all of its node's tasks.
    if let Some((index, _)) = script.work().next_back()
        && script.launches.is_empty()
        && !may_have_more
    {
        compare(index, job.cpus_per_task, job.tasks_per_node.or(job.tasks).unwrap_or(1));
    }
}

/// Tells whether this is an srun or mpirun whose line sets neither another number of threads nor masks of its own.
fn keeps_threads_and_cpus(script: &Script, launch: &Launch) -> bool {
    let mut words = script.commands_of(launch).iter().flat_map(|command| &command.words);
    matches!(launch.launcher, Launcher::Srun | Launcher::Mpirun)
        && launch.is_understood
        && !launch.has("cpus-per-gpu")
        && !words.any(|word| {
            [VARIABLE, "mask_cpu"].iter().any(|text| word.value.known_text().contains(text))
        })
}
