//! Starts an interactive job for `rankwise shell`.

use std::process::Command;

use itertools::Itertools;
use rankwise_jobs::environment::session_script;
use rankwise_jobs::scheduler::{self, Cluster};
use rankwise_jobs::{Job, TaskDirs, shell};
use rankwise_model::env::Env;
use rankwise_model::job::JobOverrides;

use super::submit::{Submitter, read_cluster};
use crate::error::{Error, Result};

/// Returns the command that waits for a node, runs `argv` or the user's shell there with the job's
/// modules, and gives the node back. It asks for the resources of the job's first task, and for one
/// GPU if the job names no number.
pub fn session(mut job: Job, argv: &[String], has_terminal: bool) -> Result<Command> {
    let scheduler = scheduler::choose(job.scheduler);
    let cluster = read_cluster(scheduler)?;
    if requested_gpus(&job) != Some(0) {
        choose_gpu_partition(&mut job, &cluster)?;
    }
    Submitter::fit(&mut job)?;
    if requested_gpus(&job).is_none() {
        job.set_gpus_per_node(1, None);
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
    let directory = std::env::current_dir()?;
    let script = session_script(&directory, &job.source, &modules, &holder_names, argv);
    let bash = ["/bin/bash".to_owned(), "-c".to_owned(), script];
    let array = scheduler::arrays(&job, &[0].into_iter().collect(), &cluster).remove(0);
    Ok(scheduler.interactive(&job, &array, &bash, has_terminal, &holders)?)
}

fn requested_gpus(job: &Job) -> Option<u32> {
    let resources = job.task(0).resources();
    resources.gpus_per_rank.or(resources.gpus_per_node)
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
