//! A job's only srun or mpirun that leaves nodes, tasks or GPUs unused.

use rankwise_model::finding::Code;

use crate::context::Context;
use crate::launch::{Launch, Launcher};
use crate::programs::{is_python, is_work};
use crate::report::{Report, warning_if};
use crate::script::Script;
use crate::wording::count;

pub(super) fn check(script: &Script, _: &Context, report: &mut Report) {
    let starts_program =
        |launch: &&Launch| launch.inner.is_none() && !launch.launcher.is_for_one_node();
    let Some(launch) = script.only_launch().filter(starts_program) else { return };
    // A launch that other work follows may only prepare the nodes.
    let end = launch.command + script.commands_of(launch).len();
    if script.work().next_back().is_some_and(|(last, _)| last < end) {
        check_ranks(script, launch, report);
        check_gpus(script, launch, report);
    }
}

fn check_ranks(script: &Script, launch: &Launch, report: &mut Report) {
    let (launcher, job, step) = (launch.launcher, script.request.shape, script.shape_of(launch));
    let has_threads = launch.has("cpus-per-task") || script.mentions("OMP_NUM_THREADS");
    let (message, leaves_nodes) = if let (Some(used), Some(nodes)) =
        (step.nodes.or(step.tasks), job.nodes)
        && used < nodes
    {
        let message = format!(
            "{launcher} uses only {used} of the job's {nodes} nodes, and the rest stay idle"
        );
        (message, true)
    } else if let (Some(ranks), Some(tasks)) = (step.tasks, job.tasks)
        && ranks < tasks
        && !has_threads
    {
        let ranks = count(ranks, "rank");
        let message = format!(
            "{launcher} starts {ranks} for the job's {tasks} tasks, so the others' CPUs stay idle \
             unless the ranks have threads"
        );
        // People also leave CPUs idle on purpose, to give each rank more memory.
        (message, false)
    } else {
        return;
    };
    // One rank of mpirun, or one Python process, may be a manager that starts the others.
    let may_spawn = step.tasks == Some(1)
        && (launcher == Launcher::Mpirun || launch.program.iter().any(is_python));
    let advice = format!("Leave the count out, or write: {launcher} -n $SLURM_NTASKS");
    report.add(
        warning_if(leaves_nodes && !may_spawn),
        Code::IdleResources,
        launch.line,
        message,
        advice,
    );
}

fn check_gpus(script: &Script, launch: &Launch, report: &mut Report) {
    let step = script.shape_of(launch);
    let work = script.commands_of(launch).iter().filter(|command| is_work(command));
    let runs_python = work.flat_map(|command| &command.words).any(is_python);
    if let (Some(2..), Some(1), Some(gpus @ 2..)) =
        (step.nodes, step.tasks_per_node, step.gpus_per_node)
        && runs_python
    {
        let message = format!(
            "each node has one task for {gpus} GPUs, but Lightning and plain DDP need a task for \
             each GPU"
        );
        let advice = format!(
            "Unless the program starts its own workers, write: #SBATCH --ntasks-per-node={gpus}"
        );
        let line = script.line_of(&["ntasks-per-node", "ntasks", "nodes"]);
        report.info(Code::IdleResources, line, message, advice);
    }
}
