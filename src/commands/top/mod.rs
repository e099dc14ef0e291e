//! `rankwise top`: a live view of a run, or of this node's GPUs.

mod keys;
mod terminal;

use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};
use std::thread;
use std::time::Duration;

use itertools::Itertools;
use rankwise_exec::{JobRun, unfinished_jobs};
use rankwise_record::{JobRecord, LiveFiles};
use rankwise_top::{Run, Screen, Session, is_watched_run};

use crate::exit::{BadInput, Exit};
use crate::flags::{RunFlags, TaskFlag, run_argument};
use crate::output;

/// A plain frame is this wide, unless `COLUMNS` says otherwise.
const PLAIN_WIDTH: u16 = 160;
const PLAIN_PAUSE: Duration = Duration::from_millis(50);
/// After this many pauses, a plain frame is printed with the data that has come.
const MAX_PLAIN_PAUSES: u32 = 600;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  rankwise top
  rankwise top lr-sweep --task 7
  rankwise top --node

Without RUN, it shows the latest run that is running or pending, and else this node.
Press ? for the keys. Into a pipe or a file, it prints one frame.")]
#[command(mut_arg("task", |flag| flag.short('t').help("Show only these tasks, such as 7 or 0-3,7")))]
pub struct Args {
    #[command(flatten)]
    run: RunFlags,
    #[command(flatten)]
    task: TaskFlag,
    /// Start with this node's GPUs and their processes
    #[arg(long)]
    node: bool,
}

pub fn run(args: &Args) -> anyhow::Result<Exit> {
    let (directory, screen) = choose(args)?;
    let start = |screen| {
        let run = directory.clone().map(|directory| open(directory, args)).transpose()?;
        Ok(Session::start(run, screen)?)
    };
    let mut session = start(screen)?;
    if io::stdout().is_terminal() && std::env::var_os("TERM").is_none_or(|name| name != "dumb") {
        return terminal::show(session, start);
    }
    for _ in 0..MAX_PLAIN_PAUSES {
        session.update()?;
        if session.is_complete() {
            break;
        }
        thread::sleep(PLAIN_PAUSE);
    }
    let columns = std::env::var("COLUMNS").ok().and_then(|text| text.parse::<u16>().ok());
    output::print(&session.plain_frame(columns.map_or(PLAIN_WIDTH, |it| it.clamp(40, 400))))?;
    Ok(Exit::Success)
}

/// Returns the run, and the screen to start on. If no run is active, the latest is still a key away.
fn choose(args: &Args) -> anyhow::Result<(Option<PathBuf>, Screen)> {
    let screen = if args.node { Screen::Node } else { Screen::Run };
    if args.run.is_named() {
        return Ok((Some(args.run.directory()?), screen));
    }
    let runs = args.run.candidates(|run| JobRecord::is_in(run) || is_watched_run(run))?;
    Ok(match latest_active(&runs) {
        Some(active) => (Some(active.clone()), screen),
        None => (runs.into_iter().next(), Screen::Node),
    })
}

/// `runs` has the latest first.
fn latest_active(runs: &[PathBuf]) -> Option<&PathBuf> {
    let jobs = unfinished_jobs(runs.iter().filter_map(|run| JobRecord::open(run).ok()).collect());
    let jobs = jobs.iter().map(|job| job.record.directory()).collect_vec();
    let is_unfinished_job =
        |run: &Path| std::path::absolute(run).is_ok_and(|it| jobs.contains(&&*it));
    runs.iter().find(|run| is_unfinished_job(run) || LiveFiles::of(run).is_in_use())
}

fn open(directory: PathBuf, args: &Args) -> anyhow::Result<Run> {
    let argument = run_argument(&directory);
    if JobRecord::is_in(&directory) {
        let run = JobRun::open(JobRecord::open(&directory)?)?;
        let tasks = args.task.of_run(&run, &args.run)?.tasks;
        return Ok(Run::Job { run: run.into(), tasks, argument });
    }
    let name = directory.display();
    if args.task.names_later_task() {
        return Err(BadInput(format!("{name} is no job, so it has no tasks")).into());
    }
    let header = rankwise_record::header(&directory)?;
    if !is_watched_run(&directory) {
        return Err(BadInput(format!(
            "{name} is neither a job nor a run of rankwise watch. To see its results, run: \
             rankwise report {name}"
        ))
        .into());
    }
    Ok(Run::watched(directory, &header, argument))
}
