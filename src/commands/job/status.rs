//! `rankwise status`: shows the states of a job's tasks.

use rankwise_exec::{JobRun, JobStatus, wait_for_tasks};

use super::logs::{self, Selection};
use super::progress::{progress_bar, status_updater};
use super::show::{Format, exit_of, show};
use crate::exit::Exit;
use crate::flags::{JsonFlag, RunFlags, task_range};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  rankwise status
  rankwise status --wait --json
  rankwise status lr-sweep --task 7")]
pub struct Args {
    #[command(flatten)]
    run: RunFlags,

    /// Wait until every task has ended, and exit 1 unless all have succeeded
    #[arg(short, long)]
    wait: bool,

    /// Print the tasks' logs, as rankwise logs does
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
    let record = if args.wait { args.run.record_to_follow()? } else { args.run.record()? };
    let run = JobRun::open(record)?;
    let chosen = task_range(&run, args.task.or_else(|| args.run.array_task(&run)))?;
    let status = if args.wait {
        let bar = progress_bar(run.job.task_count() as usize);
        let wanted = chosen.start as u32..chosen.end as u32;
        let status = wait_for_tasks(&run, wanted, status_updater(&bar))?;
        bar.finish_and_clear();
        status
    } else {
        JobStatus::query(&run)?
    };
    let tasks = &status.tasks[chosen];
    if args.log {
        logs::print(
            &run,
            tasks,
            Selection { rank: args.rank, attempt: args.attempt, ..Selection::default() },
        )?;
    } else if args.all && !args.json.is_set() {
        show(&status, tasks, Format::FullTable)?;
    } else {
        show(&status, tasks, Format::of_flag(args.json.is_set()))?;
    }
    Ok(if args.wait { exit_of(tasks) } else { Exit::Success })
}
