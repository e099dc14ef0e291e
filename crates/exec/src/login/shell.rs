//! A shell on a node of a new job.

use std::process::Command;

use itertools::Itertools;
use rankwise_jobs::scheduler::{self, Cluster};
use rankwise_jobs::{Job, Places, shell};
use rankwise_linux::process_env;

use super::submit::{Submitter, cluster_for};
use crate::error::{Error, Result};

/// The command that waits for a node, runs `words` or the user's shell there with the job's modules,
/// and gives the node back. It asks for what the job's first task would.
pub fn session(mut job: Job, words: &[String], has_terminal: bool) -> Result<Command> {
    let scheduler = scheduler::choose(job.scheduler);
    let cluster = cluster_for(scheduler)?;
    let gpus_of = |job: &Job| {
        let wanted = job.task(0).resources();
        wanted.gpus_per_rank.or(wanted.gpus_per_node)
    };
    if gpus_of(&job) != Some(0) {
        go_where_gpus_are(&mut job, &cluster)?;
    }
    Submitter::fit(&mut job)?;
    if gpus_of(&job).is_none() {
        amend(&mut job, "gpus-per-node", "1")?;
    }

    let (task, places) = (job.task(0), Places::default());
    let modules =
        job.modules.iter().filter_map(|module| task.try_render(module, &places)).collect_vec();
    let hold = |(name, text)| (name, format!("RANKWISE_ENV_{name}"), shell::expansion(&text));
    let env = task.env(&places).into_iter().map(hold).collect_vec();
    let holders = env.iter().map(|(name, holder, _)| (*name, holder.as_str())).collect_vec();
    let script = shell::session(&std::env::current_dir()?, &job.source, &modules, &holders, words);
    let array = scheduler::arrays(&job, &[0].into_iter().collect(), &cluster).remove(0);
    let words = ["/bin/bash".to_owned(), "-c".to_owned(), script];
    let mut variables = process_env();
    env.iter().for_each(|(_, holder, value)| variables.set(holder, value));
    let mut command = scheduler.interactive(&job, &array, &words, has_terminal, &variables)?;
    command.envs(env.iter().map(|(_, holder, value)| (holder, value)));
    Ok(command)
}

fn go_where_gpus_are(job: &mut Job, cluster: &Cluster) -> Result<()> {
    let wanted = job.task(0).resources();
    if wanted.partition.is_some() || cluster.most_gpus(&wanted) > 0 {
        return Ok(());
    }
    match cluster.partitions_with_gpus()[..] {
        [] => Ok(()),
        [only] => amend(job, "partition", only),
        ref several => Err(Error::Refused(format!(
            "the GPUs are in the partitions {}; name one with -p",
            several.join(", ")
        ))),
    }
}

fn amend(job: &mut Job, resource: &str, value: &str) -> Result<()> {
    job.apply_overrides([(resource.into(), value.into())].into_iter().collect())
        .map_err(Error::Refused)
}
