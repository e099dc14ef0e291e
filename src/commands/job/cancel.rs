//! `rankwise cancel`: stops a job's tasks, and keeps their output.

use std::time::{Duration, Instant};

use rankwise_exec::{JobRun, cancel};
use rankwise_report::state_counts;

use super::progress::{progress_bar, status_updater};
use super::show::{Format, show};
use crate::exit::Exit;
use crate::flags::{JsonFlag, RunFlags};
use crate::output;

const FIRST_NOTE_AFTER: Duration = Duration::from_secs(3);
const BETWEEN_NOTES: Duration = Duration::from_secs(60);

#[derive(clap::Args)]
#[command(after_help = "Examples:
  rankwise cancel
  rankwise cancel rankwise-runs/20261231T064005Z")]
pub struct Args {
    #[command(flatten)]
    run: RunFlags,

    #[command(flatten)]
    json: JsonFlag,
}

pub fn run(args: &Args) -> anyhow::Result<Exit> {
    let run = JobRun::open(args.run.record_to_follow()?)?;
    let bar = progress_bar(run.job.task_count() as usize);
    let mut update_bar = status_updater(&bar);
    let mut next_note = Instant::now() + FIRST_NOTE_AFTER;
    let cancelled = cancel(&run, |status| {
        update_bar(status);
        // Without a terminal there is no progress bar to show why it takes so long.
        if bar.is_hidden() && Instant::now() >= next_note {
            let states = state_counts(&status.tasks);
            output::note(format_args!("Waiting for the tasks to stop: {states}."));
            next_note = Instant::now() + BETWEEN_NOTES;
        }
    });
    bar.finish_and_clear();
    let status = cancelled?;
    show(&status, &status.tasks, Format::of_flag(args.json.is_set()))?;
    Ok(Exit::Success)
}
