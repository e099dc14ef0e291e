//! Launch lines that start fewer ranks than the job has room for, or more.

use rankwise_model::finding::Code;

use crate::context::Context;
use crate::launch::{Launch, Launcher};
use crate::programs::{is_python, is_work};
use crate::report::{Report, warning_if};
use crate::request::{Shape, product};
use crate::script::Script;
use crate::wording::count;

pub(super) fn check(script: &Script, _: &Context, report: &mut Report) {
    let job = script.request.shape;
    let is_exclusive = script.request.is_exclusive;
    let overcommits = script.options().has("overcommit");
    for launch in script.launches.iter().filter(|launch| !launch.has("jobid")) {
        if !overcommits {
            check_excess(launch, job, is_exclusive, report);
        }
        if let Some(node_launcher) = launch.node_launcher() {
            check_node_launcher(script, launch, node_launcher, report);
        }
    }
    if let Some(launch) = only_launch(script) {
        check_shortfall(script, launch, report);
    }
}

/// Returns the launch that does all of the job's work. Several may share the job between them.
fn only_launch(script: &Script) -> Option<&Launch> {
    let [launch] = &script.launches[..] else { return None };
    let scope = &script.commands()[launch.command].scope;
    let runs_alone =
        scope.is_unconditional() && !scope.is_in_background && !scope.is_in_substitution;
    (runs_alone && script.is_fully_read() && launch.wrapper.len() <= 1).then_some(launch)
}

fn check_excess(launch: &Launch, job: Shape, is_exclusive: bool, report: &mut Report) {
    let (launcher, line) = (launch.launcher, launch.line);
    if launcher == Launcher::Srun
        && let (Some(nodes), Some(allocated)) = (launch.number(&["nodes"]), job.nodes)
        && nodes > allocated
    {
        let message =
            format!("srun asks for {nodes} nodes, and fails because the job has {allocated}");
        return report.error(
            Code::LaunchMismatch,
            line,
            message,
            "Write: srun --nodes=$SLURM_JOB_NUM_NODES",
        );
    }
    // With only a number of nodes, a script counts on getting them whole.
    let states_tasks = job.tasks > job.nodes || job.cpus_per_task.is_some();
    let step = launch.shape_in(job);
    let cpus = |shape: Shape| product(shape.tasks, shape.cpus_per_task.or(Some(1)));
    let may_share = ["overcommit", "oversubscribe"].iter().any(|name| launch.has(name));
    if let (Launcher::Srun | Launcher::Mpirun, Some(wanted), Some(allocated)) =
        (launcher, cpus(step), cpus(job))
        && let (Some(ranks), Some(tasks)) = (step.tasks, job.tasks)
        && wanted > allocated
        && states_tasks
        && !is_exclusive
        && !may_share
    {
        let message = format!(
            "{launcher} needs {wanted} CPUs for its {}, and fails unless the job gets more than the {allocated} that it asks for",
            count(ranks, "rank")
        );
        let advice =
            format!("Ask for as much in the directives, or write: {launcher} -n $SLURM_NTASKS");
        report.add(warning_if(ranks > tasks), Code::LaunchMismatch, line, message, advice);
    }
}

/// torchrun and its kin must be started once on each node, and must be told the same number of nodes.
fn check_node_launcher(script: &Script, outer: &Launch, launch: &Launch, report: &mut Report) {
    let job = script.request.shape;
    let (launcher, group) = (launch.launcher, launch.shape_in(job));
    let is_started_by_hand = outer.launcher.is_for_one_node();
    let step = if is_started_by_hand { job } else { script.shape_of(outer) };
    let is_only_launch = only_launch(script).is_some();

    if let (Some(ranks), Some(gpus)) = (group.tasks_per_node, step.gpus_per_node)
        && ranks != gpus
    {
        let line = launch
            .option(&["nproc-per-node", "num-processes", "num-gpus"])
            .map_or(launch.line, |it| it.line);
        let start = format!(
            "{launcher} starts {} on a node with {}",
            count(ranks, "rank"),
            count(gpus, "GPU")
        );
        let advice = match launcher {
            Launcher::Torchrun => format!("Write: --nproc-per-node={gpus}"),
            _ => "Start one rank for each GPU.".to_owned(),
        };
        if ranks > gpus && !script.request.is_exclusive {
            report.warning(
                Code::LaunchMismatch,
                line,
                format!("{start}, so some get an invalid device ordinal"),
                advice,
            );
        } else if ranks < gpus
            && is_only_launch
            && (is_started_by_hand || step.tasks_per_node == Some(1))
        {
            let message =
                format!("{start}, so the other GPUs stay idle unless a rank uses several");
            report.add(warning_if(ranks > 1), Code::IdleResources, line, message, advice);
        }
    }

    // DeepSpeed and accelerate can reach the other nodes through ssh.
    if launcher != Launcher::Torchrun || !is_only_launch || !launch.is_understood {
        return;
    }
    let nodes_option = launch.option(&["nnodes", "nnode"]);
    match (step.nodes, group.nodes.or(nodes_option.is_none().then_some(1))) {
        (Some(nodes @ 2..), _) if is_started_by_hand => {
            let message = format!(
                "torchrun runs only on the first of the job's {nodes} nodes, and the rest stay idle"
            );
            let advice = "Start one on each node: srun --ntasks-per-node=1 torchrun --nnodes=$SLURM_JOB_NUM_NODES ...";
            report.warning(Code::IdleResources, launch.line, message, advice);
        }
        (Some(nodes), Some(expected))
            if nodes != expected && (is_started_by_hand || step.tasks_per_node == Some(1)) =>
        {
            let consequence = if expected > nodes {
                "it waits for the others until its timeout"
            } else {
                "they do not form one group"
            };
            let message = format!(
                "torchrun expects {} but runs on {nodes}, so {consequence}",
                count(expected, "node")
            );
            let line = nodes_option.map_or(launch.line, |option| option.line);
            report.warning(
                Code::LaunchMismatch,
                line,
                message,
                "Write: --nnodes=$SLURM_JOB_NUM_NODES",
            );
        }
        _ => {}
    }
}

fn check_shortfall(script: &Script, launch: &Launch, report: &mut Report) {
    let (job, step) = (script.request.shape, script.shape_of(launch));
    let (launcher, line) = (launch.launcher, launch.line);
    let commands = script.commands_of(launch);
    // A launch that only prepares the nodes, or that starts another launcher, tells nothing.
    let is_last_work =
        script.work().next_back().is_some_and(|(index, _)| index < launch.command + commands.len());
    if launch.node_launcher().is_some() || launch.inner.is_some() || !is_last_work {
        return;
    }
    let used_nodes = step.nodes.or(step.tasks);
    let has_own_threads = launch.has("cpus-per-task") || script.mentions("OMP_NUM_THREADS");
    let advice = format!("Leave the count out, or write: {launcher} -n $SLURM_NTASKS");
    if let (Some(used), Some(nodes)) = (used_nodes, job.nodes)
        && used < nodes
    {
        let message = format!(
            "{launcher} uses only {used} of the job's {nodes} nodes, and the rest stay idle"
        );
        report.warning(Code::IdleResources, line, message, advice);
    } else if let (Some(ranks), Some(tasks)) = (step.tasks, job.tasks)
        && ranks < tasks
        && !has_own_threads
    {
        let message = format!(
            "{launcher} starts {} for the job's {tasks} tasks, so the others' CPUs stay idle",
            count(ranks, "rank")
        );
        // One rank may be a manager that spawns the others.
        report.add(warning_if(ranks > 1), Code::IdleResources, line, message, advice);
    } else if let (Some(2..), Some(1), Some(gpus @ 2..)) =
        (step.nodes, step.tasks_per_node, step.gpus_per_node)
        && commands
            .iter()
            .filter(|command| is_work(command))
            .any(|command| command.words.iter().any(is_python))
    {
        let message = format!(
            "each node has one task for {gpus} GPUs, but Lightning and plain DDP need a task for each GPU"
        );
        let advice = format!(
            "Unless the program starts its own workers, write: #SBATCH --ntasks-per-node={gpus}"
        );
        report.info(
            Code::IdleResources,
            script.line_of(&["ntasks-per-node", "ntasks", "nodes"]),
            message,
            advice,
        );
    }
}
