//! Launch lines that need more nodes or CPUs than the job has.

use rankwise_model::finding::Code;

use crate::context::Context;
use crate::launch::{Launch, Launcher};
use crate::report::{Report, warning_if};
use crate::request::{Shape, product};
use crate::script::Script;
use crate::wording::count;

pub(super) fn check(script: &Script, _: &Context, report: &mut Report) {
    let job = script.request.shape;
    // With only a number of nodes, a script counts on getting them whole.
    let states_cpus = job.tasks > job.nodes || job.cpus_per_task.is_some();
    let has_fixed_cpus =
        states_cpus && !script.request.is_exclusive && !script.options().has("overcommit");
    // With `--jobid`, srun may start a step in another job.
    for launch in script.launches.iter().filter(|launch| !launch.has("jobid")) {
        if launch.launcher == Launcher::Srun {
            check_nodes(launch, job, report);
        }
        let shares_cpus = launch.option(&["overcommit", "oversubscribe"]).is_some();
        if has_fixed_cpus && !shares_cpus && !launch.launcher.is_for_one_node() {
            check_cpus(script, launch, report);
        }
    }
}

fn check_nodes(srun: &Launch, job: Shape, report: &mut Report) {
    if let (Some(nodes), Some(allocated)) = (srun.number(&["nodes"]), job.nodes)
        && nodes > allocated
    {
        let message = format!(
            "srun asks for {nodes} nodes, but the job has {allocated}, so the step fails or runs \
             on fewer"
        );
        let advice = "Write: srun --nodes=$SLURM_JOB_NUM_NODES";
        report.warning(Code::LaunchMismatch, srun.line, message, advice);
    }
}

fn check_cpus(script: &Script, launch: &Launch, report: &mut Report) {
    let job = script.request.shape;
    let (launcher, step) = (launch.launcher, launch.shape_in(job));
    let cpus = |shape: Shape| product(shape.tasks, shape.cpus_per_task.or(Some(1)));
    let (Some(ranks), Some(tasks)) = (step.tasks, job.tasks) else { return };
    let (Some(wanted), Some(allocated)) = (cpus(step), cpus(job)) else { return };
    if wanted > allocated {
        let message = format!(
            "{launcher} needs {wanted} CPUs for its {}, and fails unless the job gets more than \
             the {allocated} that it asks for",
            count(ranks, "rank")
        );
        let advice =
            format!("Ask for as much in the directives, or write: {launcher} -n $SLURM_NTASKS");
        // Without a number of tasks, the script is likely for a site that allocates whole nodes.
        let states_tasks = ["ntasks", "ntasks-per-node"].iter().any(|it| script.options().has(it));
        report.add(
            warning_if(ranks > tasks && states_tasks),
            Code::LaunchMismatch,
            launch.line,
            message,
            advice,
        );
    } else if launcher == Launcher::Mpirun && ranks > tasks {
        let message = format!(
            "Open MPI has a slot for each task and not for each CPU, so it refuses {ranks} ranks \
             in {}",
            count(tasks, "task")
        );
        let advice = format!("Write: #SBATCH --ntasks={ranks} --cpus-per-task=1");
        report.info(Code::LaunchMismatch, launch.line, message, advice);
    }
}
