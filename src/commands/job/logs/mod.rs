//! `rankwise logs`: prints what a job's tasks have printed.

mod follow;
mod reader;

use std::io::{self, Write};
use std::path::PathBuf;

use rankwise_exec::{JobRun, JobStatus};
use rankwise_jobs::launcher::LauncherSetting;
use rankwise_model::job::{State, TaskStatus};

use self::reader::LogReader;
use crate::exit::{BadInput, Exit};
use crate::flags::{RunFlags, TaskFlag};
use crate::output;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  rankwise logs --follow
  rankwise logs --failed --tail 20
  rankwise logs lr-sweep --task 7 --rank 2
  rankwise logs 4711_3")]
#[command(mut_arg("task", |flag| flag.short('t').help("Print only the logs of these tasks, such as 7 or 0-3,7")))]
pub struct Args {
    #[command(flatten)]
    run: RunFlags,

    /// Go on printing until the tasks have ended, through all their attempts
    #[arg(short, long)]
    follow: bool,

    /// Print only the last N lines of each log
    #[arg(short = 'n', long, value_name = "N")]
    tail: Option<u64>,

    #[command(flatten)]
    task: TaskFlag,

    /// Print the log of this attempt, counted from 1 [default: the latest]
    #[arg(long, value_name = "NUMBER", value_parser = clap::value_parser!(u32).range(1..))]
    attempt: Option<u32>,

    /// Print only the logs of tasks that have failed, timed out or been lost
    #[arg(long, conflicts_with = "follow")]
    failed: bool,

    /// Print only this rank's lines
    #[arg(short, long, value_name = "RANK")]
    rank: Option<u32>,

    /// Put the rank before each of its lines, as srun --label does
    #[arg(short, long)]
    label: bool,
}

/// Which lines of a task's logs to print, and how.
#[derive(Clone, Copy, Default)]
pub struct Selection {
    pub rank: Option<u32>,
    pub attempt: Option<u32>,
    pub tail: Option<u64>,
    pub has_labels: bool,
    /// The user does not know which task was chosen, so even a single log gets a heading.
    pub names_single_task: bool,
}

pub fn run(args: &Args) -> anyhow::Result<Exit> {
    let record = if args.follow { args.run.record_to_follow()? } else { args.run.record()? };
    let run = JobRun::open(record)?;
    let chosen = args.task.of_run(&run, &args.run)?.tasks;
    let selection = Selection {
        rank: args.rank,
        attempt: args.attempt,
        tail: args.tail,
        has_labels: args.label,
        names_single_task: args.failed && chosen.len() > 1,
    };
    let query_tasks = || anyhow::Ok(JobStatus::query(&run)?.chosen(&chosen).into_owned());
    let mut tasks = query_tasks()?;
    if args.failed {
        tasks
            .retain(|it| matches!(it.outcome.state, State::Failed | State::TimedOut | State::Lost));
        if tasks.is_empty() {
            output::note("No task has failed.");
            return Ok(Exit::Success);
        }
    }
    if args.follow && tasks.iter().any(|task| !task.outcome.state.is_final()) {
        check_rank(&run, &tasks, selection)?;
        // A task that has ended before it started has only the scheduler's log.
        let followed = follow::follow(&run, &tasks, selection).and_then(|has_printed| {
            if has_printed { Ok(()) } else { print(&run, &query_tasks()?, selection) }
        });
        unless_reader_has_left(followed)?;
    } else {
        print(&run, &tasks, selection)?;
    }
    Ok(Exit::Success)
}

pub fn print(run: &JobRun, tasks: &[TaskStatus], selection: Selection) -> anyhow::Result<()> {
    if let Some(attempt) = selection.attempt
        && tasks.iter().all(|task| task.attempts < attempt)
    {
        return Err(BadInput(format!("no task has an attempt {attempt}")).into());
    }
    check_rank(run, tasks, selection)?;
    unless_reader_has_left(print_logs(run, tasks, selection))
}

fn print_logs(run: &JobRun, tasks: &[TaskStatus], selection: Selection) -> anyhow::Result<()> {
    let mut out = io::BufWriter::new(io::stdout().lock());
    let has_headings = tasks.len() > 1 || selection.names_single_task;
    let mut has_printed = false;
    for task in tasks {
        // A task that waits for its next attempt has the log of the last one.
        let attempt = selection.attempt.unwrap_or(task.attempts.max(1));
        let is_in_this_batch = task.latest.is_some() || !task.outcome.state.is_final();
        let own_log = run.record.attempt(task.index, attempt).log();
        let mut reader = if own_log.exists() && (is_in_this_batch || selection.attempt.is_some()) {
            LogReader::of_attempt(run, task.index, attempt, selection)
        } else {
            let logs = fallback_logs(run, task, has_printed).into_iter().chain([own_log]);
            let is_whole_task = selection.rank.is_none() && selection.attempt.is_none();
            let Some(path) = logs.filter(|_| is_whole_task).find(|it| it.exists()) else {
                continue;
            };
            LogReader::of_file(path, selection)
        };
        if has_headings {
            let gap = if has_printed { "\n" } else { "" };
            writeln!(out, "{gap}==> task {}, {} <==", task.index, task.outcome.state)?;
        }
        has_printed = true;
        reader.copy_until(reader.length()?, &mut out)?;
    }
    if !has_printed {
        output::note("Nothing has been logged yet.");
    }
    Ok(out.flush()?)
}

/// It is no error if the reader, such as `head`, has seen enough.
fn unless_reader_has_left(result: anyhow::Result<()>) -> anyhow::Result<()> {
    let is_broken_pipe = |error: &io::Error| error.kind() == io::ErrorKind::BrokenPipe;
    match result {
        Err(error) if error.downcast_ref().is_some_and(is_broken_pipe) => Ok(()),
        result => result,
    }
}

/// Returns the task's number of ranks, or `None` for a command that starts its own ranks.
fn rank_count(run: &JobRun, task: u32) -> Option<u32> {
    (run.job.launcher != LauncherSetting::None).then(|| run.job.task(task).resources().rank_count())
}

fn check_rank(run: &JobRun, tasks: &[TaskStatus], selection: Selection) -> Result<(), BadInput> {
    if let Some(rank) = selection.rank
        && tasks.iter().all(|task| rank_count(run, task.index).is_some_and(|ranks| ranks <= rank))
    {
        return Err(BadInput(format!(
            "there is no rank {rank}; ranks count from 0, and those that your command starts itself share its lines"
        )));
    }
    Ok(())
}

/// Returns the logs that say why a task has none of its own: the scheduler's, and once the setup's.
fn fallback_logs(run: &JobRun, task: &TaskStatus, has_printed: bool) -> Vec<PathBuf> {
    let scheduler_logs = task.job.iter().flat_map(|job| run.record.scheduler_logs(job));
    let setup_log = (!has_printed && task.outcome.state.is_final()).then(|| run.record.setup_log());
    scheduler_logs.chain(setup_log).collect()
}
