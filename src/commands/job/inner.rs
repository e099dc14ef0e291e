//! The subcommands that only rankwise itself calls. Queued scripts name them, so they must stay.

use std::path::{Path, PathBuf};

use rankwise_exec::{Channel, Finished, JobRun};
use rankwise_model::job::Scratch;
use rankwise_record::JobRecord;

use crate::exit::Exit;
use crate::output;

#[derive(clap::Args)]
pub struct Task {
    run: PathBuf,
    batch: u32,
    position: u32,
}

#[derive(clap::Args)]
pub struct StagingAgent {
    run: PathBuf,
    task: u32,
    attempt: u32,
    name: String,
    channel: Channel,
}

fn open(directory: &Path) -> rankwise_exec::Result<JobRun> {
    JobRun::open_to_run(JobRecord::open(directory)?)
}

/// What it prints goes to the scheduler's log, and its status is the job's.
pub fn task(Task { run, batch, position }: &Task) -> anyhow::Result<Exit> {
    let report = |task: &Finished| {
        output::note(super::run::line(task));
        for Scratch { host, path } in &task.kept_scratch {
            output::note(format_args!(
                "Its scratch directory was kept, as {host}:{}",
                path.display()
            ));
        }
    };
    let finished = rankwise_exec::run_queued_task(open(run)?, *batch, *position, report)?;
    if finished.is_none() {
        output::note("The task has succeeded before, so it is not run again.");
    }
    Ok(finished.map_or(Exit::Success, |task| Exit::of_verdict(&task.outcome)))
}

pub fn keeper(
    StagingAgent { run, task, attempt, name, channel }: &StagingAgent,
) -> anyhow::Result<Exit> {
    rankwise_exec::keep(open(run), *task, *attempt, name, *channel)?;
    Ok(Exit::Success)
}
