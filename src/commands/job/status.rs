//! `rankwise status`: how a job's tasks stand.

use rankwise_exec::{JobRun, JobStatus};

use super::logs::{self, Selection};
use super::show::{Format, exit_of, follower, progress_bar, show};
use crate::exit::{BadInput, Exit};
use crate::flags::{JsonFlag, RunFlags};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  rankwise status
  rankwise status --wait --json
  rankwise status 20261231T064005Z --task 7 --log")]
pub struct Args {
    #[command(flatten)]
    run: RunFlags,

    /// Wait until every task is over, and exit 1 unless all have succeeded
    #[arg(short, long)]
    wait: bool,

    /// Print what the tasks printed
    #[arg(short, long, conflicts_with = "json")]
    log: bool,

    /// With --log: print only this rank's lines
    #[arg(long, value_name = "RANK", requires = "log")]
    rank: Option<u32>,

    /// With --log: print the log of this attempt, counted from 1 [default: the latest]
    #[arg(long, value_name = "NUMBER", requires = "log", value_parser = clap::value_parser!(u32).range(1..))]
    attempt: Option<u32>,

    /// Show only this task
    #[arg(short, long, value_name = "INDEX")]
    task: Option<usize>,

    /// Show every task, however many there are
    #[arg(short, long)]
    all: bool,

    #[command(flatten)]
    json: JsonFlag,
}

pub fn run(args: &Args) -> anyhow::Result<Exit> {
    let run =
        JobRun::open(if args.wait { args.run.record_to_follow()? } else { args.run.record()? })?;
    let count = run.job.task_count() as usize;
    let chosen = match args.task {
        Some(index) if index >= count => {
            return Err(BadInput(format!(
                "there is no task {index}; the tasks are 0 to {}",
                count - 1
            ))
            .into());
        }
        Some(index) => index..index + 1,
        None => 0..count,
    };
    let survey = if args.wait {
        let bar = progress_bar(count);
        JobStatus::wait(&run, chosen.start as u32..chosen.end as u32, follower(&bar))
            .inspect(|_| bar.finish_and_clear())?
    } else {
        JobStatus::take(&run)?
    };
    let tasks = &survey.tasks[chosen];
    if args.log {
        logs::print(&run, tasks, Selection { rank: args.rank, attempt: args.attempt })?;
    } else {
        show(
            &survey,
            tasks,
            if args.all && !args.json.is_set() {
                Format::Whole
            } else {
                Format::of_flag(args.json.is_set())
            },
        )?;
    }
    Ok(if args.wait { exit_of(tasks) } else { Exit::Success })
}
