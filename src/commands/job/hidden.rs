//! The hidden subcommands that batch scripts, attempts and salloc run.

use std::ffi::OsString;
use std::path::PathBuf;

use rankwise_exec::{
    FinishedAttempt, JobRun, RequestChannel, enter_allocation, run_queued_task, run_script,
    run_staging_agent, run_step_task,
};
use rankwise_model::job::Scratch;
use rankwise_record::JobRecord;

use super::show::describe_attempt;
use crate::exit::Exit;
use crate::output;

// Scripts that are already queued pass these arguments, so they must not change.
#[derive(clap::Args)]
pub struct TaskArgs {
    run: PathBuf,
    batch: u32,
    position: u32,
}

// Scripts that are already queued pass these arguments, so they must not change.
#[derive(clap::Args)]
pub struct ScriptArgs {
    run: PathBuf,
    batch: u32,
    /// The script's path, and its arguments.
    #[arg(last = true, required = true)]
    command: Vec<OsString>,
}

#[derive(clap::Args)]
pub struct StepTaskArgs {
    spec: String,
    #[arg(last = true, required = true)]
    command: Vec<OsString>,
}

#[derive(clap::Args)]
pub struct StagingAgentArgs {
    run: PathBuf,
    task: u32,
    attempt: u32,
    name: String,
    channel: RequestChannel,
}

/// Runs a batch job's task. The output goes to the scheduler's log, and the status is the job's.
pub fn task(args: &TaskArgs) -> anyhow::Result<Exit> {
    let print_end = |attempt: &FinishedAttempt| {
        output::note(describe_attempt(attempt, None));
        let kept = attempt.kept_scratch.iter().filter(|scratch| !scratch.is_deleted_with_job);
        for Scratch { host, path, .. } in kept {
            output::note(format_args!("Its scratch directory was kept: {host}:{}", path.display()));
        }
    };
    let run = JobRun::open_batch(JobRecord::open(&args.run)?, args.batch)?;
    // SAFETY: no thread has been started yet.
    match unsafe { run_queued_task(run, args.batch, args.position, print_end) }? {
        Some(attempt) => Ok(Exit::of_outcome(&attempt.outcome)),
        None => {
            output::note("The task has succeeded before, so it is not run again.");
            Ok(Exit::Success)
        }
    }
}

pub fn script(ScriptArgs { run, batch, command }: &ScriptArgs) -> anyhow::Result<Exit> {
    Ok(Exit::of_termination(run_script(run, *batch, command[0].as_ref(), &command[1..])?))
}

pub fn step_task(StepTaskArgs { spec, command }: &StepTaskArgs) -> anyhow::Result<Exit> {
    Ok(Exit::of_termination(run_step_task(spec, &command[0], &command[1..])?))
}

pub fn staging_agent(args: &StagingAgentArgs) -> anyhow::Result<Exit> {
    let open = || JobRun::open_attempt(JobRecord::open(&args.run)?, args.task, args.attempt);
    run_staging_agent(open(), args.task, args.attempt, &args.name, args.channel)?;
    Ok(Exit::Success)
}

pub fn shell(argv: &[String]) -> anyhow::Result<Exit> {
    let mut command = enter_allocation(argv)?;
    let error = rankwise_process::exec(&mut command);
    Ok(Exit::of_failed_start(command.get_program(), error))
}
