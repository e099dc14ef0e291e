//! `rankwise status`: shows the states of a job's tasks.

use rankwise_exec::{JobRun, JobStatus, wait_for_tasks};
use rankwise_record::JobRecord;

use super::logs::{self, Selection};
use super::progress::{progress_bar, status_updater};
use super::show::{Format, exit_of, show};
use super::task_order::TaskOrder;
use crate::exit::Exit;
use crate::flags::{JsonFlag, MetricCorrections, RunFlags, TaskFlag};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  rankwise status
  rankwise status --wait --json
  rankwise status lr-sweep --task 7
  rankwise status --sort loss --csv > tasks.csv")]
#[command(mut_arg("task", |flag| flag.short('t').help("Show only these tasks, such as 7 or 0-3,7")))]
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

    #[command(flatten)]
    task: TaskFlag,

    /// Show every task, however many there are
    #[arg(short, long)]
    all: bool,

    /// Sort by a metric, with the best first, or by a parameter, time or state; -NAME reverses
    #[arg(long, value_name = "NAME", allow_hyphen_values = true, conflicts_with = "log")]
    sort: Option<String>,

    #[command(flatten)]
    metrics: MetricCorrections,

    #[command(flatten)]
    json: JsonFlag,

    /// Print comma-separated values, with a row for each task
    #[arg(long, conflicts_with_all = ["json", "log"])]
    csv: bool,
}

pub fn run(args: &Args) -> anyhow::Result<Exit> {
    let record = if args.wait { args.run.record_to_follow()? } else { args.run.record()? };
    show_run(args, record)
}

fn show_run(args: &Args, record: JobRecord) -> anyhow::Result<Exit> {
    // Only the run's owner can read its variables, whose values the CSV must mask.
    let mut run = JobRun::open_with_env(record.clone()).or_else(|_| JobRun::open(record))?;
    let recorded_metrics = args.metrics.apply(&mut run)?;
    let chosen = args.task.of_run(&run, &args.run)?;
    let order = args.sort.as_deref().map(|name| TaskOrder::new(name, &run.job)).transpose()?;
    let mut status = if args.wait {
        let bar = progress_bar(run.job.task_count() as usize);
        let status = wait_for_tasks(&run, &chosen.tasks, status_updater(&bar))?;
        bar.finish_and_clear();
        if run.record.latest_revision() > run.job.revision_number() {
            // A `resume --update` may have added tasks meanwhile.
            return show_run(args, run.record.clone());
        }
        status
    } else {
        JobStatus::query(&run)?
    };
    status.retake_metrics(&recorded_metrics)?;
    let mut tasks = status.chosen(&chosen.tasks);
    if let Some(order) = &order {
        order.sort(&run.job, tasks.to_mut());
    }
    if args.log {
        let selection =
            Selection { rank: args.rank, attempt: args.attempt, ..Selection::default() };
        logs::print(&run, &tasks, selection)?;
    } else {
        let format = match (args.csv, args.json.is_set()) {
            (true, _) => Format::Csv,
            (_, true) => Format::Json,
            _ if args.all => Format::FullTable,
            _ if order.is_some() => Format::FirstRows,
            _ if chosen.is_named && tasks.len() == 1 => Format::Details,
            _ => Format::ShortTable,
        };
        show(&status, &tasks, format)?;
    }
    Ok(if args.wait { exit_of(&tasks) } else { Exit::Success })
}
