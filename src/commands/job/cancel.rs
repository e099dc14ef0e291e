//! `rankwise cancel`: stops a job's tasks, and keeps their output.

use std::time::{Duration, Instant};

use itertools::Itertools;
use rankwise_exec::{JobRun, KILL_DELAY, StopPhase, cancel, stop_phases};
use rankwise_model::hardware::ranges;
use rankwise_model::job::TaskList;

use super::progress::{progress_bar, status_updater};
use super::show::{Format, show};
use crate::exit::{BadInput, Exit};
use crate::flags::{JsonFlag, RunFlags, TaskFlag, run_argument};
use crate::output;

/// Most tasks stop sooner than this, and then nothing needs explaining.
const FIRST_NOTE_AFTER: Duration = Duration::from_secs(1);
const REPEAT_NOTE_AFTER: Duration = Duration::from_secs(60);
/// More tasks than this are counted instead of listed.
const MAX_LISTED_TASKS: usize = 8;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  rankwise cancel
  rankwise cancel lr-sweep --task 3
  rankwise cancel 4711")]
#[command(mut_arg("task", |flag| flag.help("Stop only these tasks, such as 7 or 0-3,7")))]
pub struct Args {
    #[command(flatten)]
    run: RunFlags,

    #[command(flatten)]
    task: TaskFlag,

    #[command(flatten)]
    json: JsonFlag,
}

pub fn run(args: &Args) -> anyhow::Result<Exit> {
    let run = JobRun::open(args.run.record_to_stop()?)?;
    let chosen = args.task.of_run(&run, &args.run)?;
    let is_part = |tasks: TaskList| tasks.len() < run.job.task_count() as usize;
    if !chosen.is_named && args.run.tasks_of_job_id(&run).is_some_and(is_part) {
        return Err(BadInput(format!(
            "that job is only a part of a run. Choose its tasks with --task, or stop all of the run with: rankwise cancel {}",
            run_argument(run.record.directory())
        ))
        .into());
    }
    let bar = progress_bar(run.job.task_count() as usize);
    let mut update_bar = status_updater(&bar);
    let start = Instant::now();
    let mut last_note: Option<(Vec<StopPhase>, Instant)> = None;
    let cancelled = cancel(&run, &chosen.tasks, |status| {
        update_bar(status);
        if start.elapsed() < FIRST_NOTE_AFTER {
            return;
        }
        let groups = stop_phases(status, &chosen.tasks);
        let phases = groups.iter().map(|&(phase, _)| phase).collect_vec();
        let is_known = last_note.as_ref().is_some_and(|(noted, at)| {
            phases.iter().all(|phase| noted.contains(phase)) && at.elapsed() < REPEAT_NOTE_AFTER
        });
        if !is_known {
            let sentences = groups.iter().map(|(phase, tasks)| describe_wait(*phase, tasks));
            bar.suspend(|| output::notes(&sentences.collect_vec()));
            last_note = Some((phases, Instant::now()));
        }
    });
    bar.finish_and_clear();
    let status = cancelled?;
    show(&status, &status.chosen(&chosen.tasks), Format::of_flag(args.json.is_set()))?;
    Ok(Exit::Success)
}

fn describe_wait(phase: StopPhase, tasks: &[u32]) -> String {
    let tasks = match tasks {
        [task] => format!("task {task}"),
        _ if tasks.len() <= MAX_LISTED_TASKS => format!("tasks {}", ranges(tasks.iter().copied())),
        _ => format!("{} tasks", tasks.len()),
    };
    match phase {
        StopPhase::Queued => format!("Waiting for the scheduler to take {tasks} out of its queue."),
        StopPhase::Starting => format!(
            "Waiting for the job of {tasks} to finish starting, and to see the request to stop."
        ),
        StopPhase::Exiting { time_to_save: None } => format!(
            "Waiting for the command of {tasks} to exit after SIGTERM. It is killed after {} s.",
            KILL_DELAY.as_secs()
        ),
        StopPhase::Exiting { time_to_save: Some(time) } => format!(
            "Waiting for the command of {tasks} to save its work after the checkpoint signal. It has up \
             to {} s for that.",
            time.as_secs()
        ),
        StopPhase::ScriptExiting => {
            format!("Waiting for the script of {tasks} to exit after SIGTERM.")
        }
        StopPhase::CopyingOutput => {
            format!("Waiting for the output of {tasks} to be copied back from scratch.")
        }
        StopPhase::LeavingQueue => format!(
            "Waiting for the scheduler to clean up after {tasks}. Nothing more is being copied, so you can \
             leave with Ctrl-C."
        ),
    }
}
