//! Starts an interactive job for `rankwise shell`.

use std::io::{IsTerminal, stdin};
use std::process::Command;

use itertools::Itertools;
use rankwise_jobs::environment::session_script;
use rankwise_jobs::launcher::srun;
use rankwise_jobs::scheduler::{self, Cluster, OwnJob, RequestKind};
use rankwise_jobs::{Job, TaskDirs, shell};
use rankwise_linux::process_env;
use rankwise_model::env::Env;
use rankwise_model::job::JobOverrides;
use rankwise_process::own_program;

use super::layout::{Layout, read_cluster};
use super::submit::take_all_gpus;
use super::trial::Trial;
use crate::error::{Error, Result};
use crate::subcommands::SHELL_COMMAND;

pub struct Session {
    /// The command that waits for a node, runs the shell there, and gives the node back.
    pub command: Command,
    /// Sentences for the user about what had to be assumed or found out.
    pub notes: Vec<String>,
}

/// Prepares `argv`, or the user's shell, with the job's modules. It asks for the resources of the job's
/// first task, and for one GPU if the job asks for none in any way.
pub fn session(mut job: Job, argv: &[String]) -> Result<Session> {
    let scheduler = scheduler::choose(job.scheduler);
    let cluster = read_cluster(&job, RequestKind::Interactive)?;
    if requested_gpus(&job) != Some(0) {
        choose_gpu_partition(&mut job, &cluster)?;
    }
    take_all_gpus(&mut job, &cluster)?;
    if requested_gpus(&job).is_none() && !scheduler.requests_gpus(&job) {
        job.set_gpus_per_node(1, None);
    }
    let directory = std::env::current_dir()?;
    let tasks = [0].into_iter().collect();
    let mut layout = Layout::new(&job, &tasks, cluster);
    if layout.guesses_node_size() {
        let array = layout.arrays[0].clone();
        Trial { job: &job, tasks: &tasks, run_dir: &directory }.spread(&mut layout, &array);
    }

    let task = job.task(0);
    let dirs = TaskDirs::default();
    let modules = job.modules.iter().filter_map(|it| task.try_render(it, &dirs)).collect_vec();
    // The values of `[env]` travel in other variables, since all users can read a command line.
    let mut holder_names = Vec::new();
    let mut holders = Env::default();
    for (name, text) in task.env(&dirs) {
        let holder = format!("RANKWISE_ENV_{name}");
        holders.set(&holder, shell::expansion(&text));
        holder_names.push((name, holder));
    }
    let script = session_script(&directory, &job.source, &modules, &holder_names, argv);
    let enter = if scheduler.info().has_steps {
        vec![own_program(), SHELL_COMMAND, "--"]
    } else {
        Vec::new()
    };
    let argv =
        enter.into_iter().chain(["/bin/bash", "-c", &script]).map(str::to_owned).collect_vec();
    let command =
        scheduler.interactive(&job, &layout.arrays[0], &argv, stdin().is_terminal(), &holders)?;
    Ok(Session { command, notes: layout.notes })
}

/// Returns the command that runs `argv` on the first node of the job that this process is in. Only
/// now is it known what the job has got there.
pub fn enter_allocation(argv: &[String]) -> Result<Command> {
    let env = process_env();
    let own =
        OwnJob::find(&env).ok_or_else(|| Error::Refused("this process is in no job".to_owned()))?;
    let allocation = own.scheduler.allocation(&own.id, None)?;
    Ok(srun::interactive(&allocation, &env, argv, stdin().is_terminal()))
}

fn requested_gpus(job: &Job) -> Option<u32> {
    let resources = job.task(0).resources();
    resources.gpus_per_rank.map(|each| each.visible()).or(resources.gpus_per_node)
}

/// Moves a job without a partition to the one that has GPUs, if the default partition has none.
fn choose_gpu_partition(job: &mut Job, cluster: &Cluster) -> Result<()> {
    let resources = job.task(0).resources();
    if resources.partition.is_some() || cluster.has_gpus_for(&resources) {
        return Ok(());
    }
    match cluster.partitions_with_gpus()[..] {
        [] => Ok(()),
        [only] => {
            let overrides = JobOverrides { partition: Some(only.to_owned()), ..Default::default() };
            job.apply_overrides(overrides).map_err(Error::Refused)
        }
        ref several => Err(Error::Refused(format!(
            "the default partition has no GPUs, but several others do: {}. Choose one with -p.",
            several.join(", ")
        ))),
    }
}
