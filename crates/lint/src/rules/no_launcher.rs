//! Jobs of several nodes or tasks that start their program only once.

use rankwise_model::finding::Code;

use crate::context::Context;
use crate::programs::{is_python, is_shell_script, program_of};
use crate::report::{Report, warning_if};
use crate::script::Script;
use crate::shell::Command;
use crate::wording::excerpt;

/// A script that reads one of these, or names one of these programs, spreads its work by itself.
const SIGNS_OF_SPREADING: [&str; 14] = [
    "NODELIST",
    "SLURM_NTASKS",
    "SLURM_NPROCS",
    "SLURM_NNODES",
    "NUM_NODES",
    "TASKS_PER_NODE",
    "CPUS_ON_NODE",
    "srun",
    "mpirun",
    "mpiexec",
    "ssh",
    "pdsh",
    "parallel ",
    "hostfile",
];

/// These programs, and the wrappers of these names, can start their own processes on other nodes.
const SELF_LAUNCHING: &str = "abaqus ams ansys cfx5solve comsol dask fluent g09 g16 hq julia jupyter matlab \
                              molpro nextflow orca ray Rscript snakemake spark-submit starccm+";

pub(super) fn check(script: &Script, _: &Context, report: &mut Report) {
    let work =
        || script.work().map(|(_, command)| command).filter(|it| !it.scope.is_in_substitution);
    let Some(last) = work().next_back() else { return };
    let may_launch = |command: &Command| {
        let program = program_of(&command.words);
        let is_self_launching = |name| SELF_LAUNCHING.split_whitespace().any(|known| known == name);
        program.first().and_then(|word| word.value.file_name()).is_none_or(is_self_launching)
            || program.iter().any(is_shell_script)
    };
    if !script.launches.is_empty() || !script.is_fully_read() || work().any(may_launch) {
        return;
    }
    let with_srun = format!("srun {}", excerpt(&last.source));
    let shape = script.request.shape;
    let world_size = script
        .exported_to(script.commands().len() - 1, "WORLD_SIZE")
        .and_then(|(_, it)| it.value.number());
    let runs_side_by_side = work().any(|command| command.scope.is_in_background);
    if let Some(size @ 2..) = world_size
        && !runs_side_by_side
    {
        let message = format!(
            "WORLD_SIZE is {size}, but only one process is started, which waits for the other ranks"
        );
        let advice = format!("Start one for each task: {with_srun}");
        // With one task, the program may well spawn the other ranks itself.
        return report.add(
            warning_if(shape.has_several_tasks()),
            Code::IdleResources,
            last.line,
            message,
            advice,
        );
    }
    if script.commands().iter().any(spreads_work) {
        return;
    }
    // A site's module often provides a wrapper that calls the launcher.
    let is_plain = work().all(is_users_own_program);
    match (shape.nodes, shape.tasks) {
        (Some(nodes @ 2..), _) => {
            let message = format!(
                "without a launcher, the program runs on the first of the job's {nodes} nodes, and the rest stay idle"
            );
            report.add(
                warning_if(is_plain),
                Code::IdleResources,
                last.line,
                message,
                format!("Unless it starts its own ranks, write: {with_srun}"),
            );
        }
        (nodes, Some(tasks @ 2..)) if is_plain && !runs_side_by_side => {
            let scattered = if nodes.is_none() {
                ", and Slurm may put the other tasks' CPUs on other nodes"
            } else {
                ""
            };
            let message = format!(
                "the job has {tasks} tasks, but the program is started only once{scattered}"
            );
            let advice = format!(
                "For threads, write #SBATCH --ntasks=1 --cpus-per-task={tasks}. For ranks, write: {with_srun}"
            );
            report.add(
                warning_if(nodes.is_none()),
                Code::IdleResources,
                last.line,
                message,
                advice,
            );
        }
        _ => {}
    }
}

fn spreads_work(command: &Command) -> bool {
    let is_for_rendezvous =
        |name: &str| name.to_uppercase().starts_with("MASTER") || name == "OMP_NUM_THREADS";
    let is_hint = !command.only_prints()
        && !command.scope.is_in_substitution
        && !command.assignments.iter().any(|it| is_for_rendezvous(&it.name));
    let in_input =
        |sign| command.redirections.iter().any(|it| it.target.known_text().contains(sign));
    is_hint
        && SIGNS_OF_SPREADING.iter().any(|&sign| command.source.contains(sign) || in_input(sign))
}

/// Tells whether the command runs Python, or a program that it names by a relative path.
fn is_users_own_program(command: &Command) -> bool {
    let is_relative = |start: &str| start.contains('/') && !start.starts_with('/');
    program_of(&command.words)
        .first()
        .is_some_and(|name| is_python(name) || is_relative(name.value.known_start()))
}
