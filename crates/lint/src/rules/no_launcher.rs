//! Jobs of several nodes or tasks that start their program only once.

use rankwise_model::finding::Code;

use crate::context::Context;
use crate::programs::{is_python, is_shell_script, program_of};
use crate::report::{Report, warning_if};
use crate::script::Script;
use crate::shell::Command;
use crate::wording::excerpt;

/// A command that has one of these in it spreads the work by itself, or tells a program how to.
const SIGNS_OF_SPREADING: &str = "\
    NODELIST SLURM_NTASKS SLURM_NPROCS SLURM_NNODES NUM_NODES TASKS_PER_NODE CPUS_ON_NODE srun \
    mpirun mpiexec aprun ssh pdsh hostfile launcher";

/// These programs, and the wrappers of these names, can start their own processes on other nodes.
const SELF_LAUNCHING: &str = "\
    Rscript abaqus ams ansys cfx5solve comsol dask fluent g09 g16 hq julia jupyter matlab molpro \
    nextflow orca parallel ray snakemake spark-submit starccm+";

/// These programs use MPI, and need a launcher.
const NEED_LAUNCHER: &str = "cp2k.psmp gmx_mpi lmp lmp_mpi pmemd.MPI pw.x vasp_std wrf.exe xhpl";

pub(super) fn check(script: &Script, _: &Context, report: &mut Report) {
    let work = script.work().map(|(_, command)| command);
    let work: Vec<&Command> = work.filter(|command| !command.scope.is_in_substitution).collect();
    let Some(&Command { line, ref source, .. }) = work.last().copied() else { return };
    if !script.launches.is_empty()
        || !script.is_fully_read()
        || work.iter().copied().any(may_launch)
    {
        return;
    }
    let with_srun = format!("srun {}", excerpt(source));
    let shape = script.request.shape;
    let runs_side_by_side = work.iter().any(|command| command.scope.is_in_background);
    // A site's module often provides a wrapper that calls the launcher.
    let is_plain = work.iter().copied().all(needs_launcher);

    if let Some(size @ 2..) = world_size(script)
        && !runs_side_by_side
    {
        let message = format!(
            "WORLD_SIZE is {size}, but only one process is started, which waits for the other ranks"
        );
        let advice = format!("Start one for each task: {with_srun}");
        // With one task, the program may well spawn the other ranks itself.
        let severity = warning_if(shape.has_several_tasks());
        report.add(severity, Code::IdleResources, line, message, advice);
    }
    if script.commands().iter().any(spreads_work) {
        return;
    }
    if let Some(nodes @ 2..) = shape.nodes {
        let message = format!(
            "without a launcher, the program runs on the first of the job's {nodes} nodes, and \
             the rest stay idle"
        );
        let advice = format!("Unless it starts its own ranks, write: {with_srun}");
        let is_certain = is_plain && !work.iter().any(|command| may_be_driver(script, command));
        report.add(warning_if(is_certain), Code::IdleResources, line, message, advice);
    } else if let Some(tasks @ 2..) = shape.tasks
        && is_plain
        && !runs_side_by_side
    {
        // The tasks' CPUs serve the program's threads just as well, and Slurm usually packs them
        // onto one node. Some sites teach this way of asking for CPUs.
        let may_be_scattered = shape.nodes.is_none();
        let mut message =
            format!("the job has {tasks} tasks, but the program is started only once");
        if may_be_scattered {
            message += ", and Slurm may put the other tasks' CPUs on other nodes";
        }
        let advice = format!(
            "For threads, write #SBATCH --ntasks=1 --cpus-per-task={tasks}. For ranks, write: \
             {with_srun}"
        );
        let is_certain = may_be_scattered && work.iter().copied().any(uses_mpi);
        report.add(warning_if(is_certain), Code::IdleResources, line, message, advice);
    }
}

/// Returns the number of ranks that PyTorch is told to expect.
fn world_size(script: &Script) -> Option<u32> {
    let (last_work, _) = script.work().next_back()?;
    let (_, assignment) = script.exported_to(last_work, "WORLD_SIZE")?;
    assignment.value.number()
}

fn may_launch(command: &Command) -> bool {
    let program = program_of(&command.words);
    let is_self_launching = |name| SELF_LAUNCHING.split_whitespace().any(|known| known == name);
    program.first().and_then(|word| word.value.file_name()).is_none_or(is_self_launching)
        || program.iter().any(is_shell_script)
}

fn spreads_work(command: &Command) -> bool {
    let serves_one_node =
        |name: &str| name.to_uppercase().starts_with("MASTER") || name == "OMP_NUM_THREADS";
    let is_harmless = command.only_prints()
        || command.scope.is_in_substitution
        || command.assignments.iter().any(|assignment| serves_one_node(&assignment.name));
    !is_harmless && SIGNS_OF_SPREADING.split_whitespace().any(|sign| command.mentions(sign))
}

/// Tells whether the command runs Python, a well-known MPI program, or one in the user's own directories.
fn needs_launcher(command: &Command) -> bool {
    let Some(name) = program_of(&command.words).first() else { return false };
    let start = name.value.known_start();
    let is_relative = start.contains('/') && !start.starts_with('/');
    is_python(name) || uses_mpi(command) || is_relative || name.value.is_in_home()
}

fn uses_mpi(command: &Command) -> bool {
    NEED_LAUNCHER.split_whitespace().any(|known| command.is(known))
}

/// Tells whether the command may be a Python program that calls a launcher itself, as those of
/// workflow managers do. Their jobs take whole nodes, and leave it to the program to divide them.
fn may_be_driver(script: &Script, command: &Command) -> bool {
    let shape = script.request.shape;
    let states_only_nodes = shape.tasks == shape.nodes && shape.gpus_per_node.is_none();
    let mut python = program_of(&command.words).iter().filter(|word| is_python(word));
    let first_script =
        python.clone().filter_map(|it| it.value.file_name()).find(|it| it.ends_with(".py"));
    let trains = first_script.is_some_and(|name| name.contains("train"));
    python.next().is_some() && !trains && (states_only_nodes || script.request.is_exclusive)
}
