//! Tells what a task that has been asked to stop is still doing.

use std::time::Duration;

use itertools::Itertools;
use rankwise_jobs::Job;
use rankwise_model::job::{Attempt, State, TaskList, TaskStatus};

use crate::status::job_status::JobStatus;

/// The steps of a task's end, in their order.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum StopPhase {
    /// The scheduler has not taken the task's job out of its queue yet.
    Queued,
    /// The job has started, and has yet to find the request to stop.
    Starting,
    /// The command has been signalled. With a checkpoint signal, it has up to this time to save.
    Exiting {
        time_to_save: Option<Duration>,
    },
    /// A user's batch script has been signalled, and may be running its traps.
    ScriptExiting,
    CopyingOutput,
    /// The task is over, but the scheduler still runs its epilog or has a node that does not answer.
    LeavingQueue,
}

/// Groups the chosen tasks that have not ended by what they are doing.
pub fn stop_phases(status: &JobStatus, chosen: &TaskList) -> Vec<(StopPhase, Vec<u32>)> {
    let active = status
        .tasks
        .iter()
        .filter(|task| !task.outcome.state.is_final() && chosen.contains(task.index));
    let phases = active.map(|task| {
        let is_running = task.outcome.state == State::Running;
        let read = || status.run.record.attempt(task.index, task.attempt()).read().ok();
        let attempt = if is_running && task.latest.is_some() { read() } else { None };
        (phase(&status.run.job, task, attempt.as_ref()), task.index)
    });
    phases.into_group_map().into_iter().sorted().collect()
}

fn phase(job: &Job, task: &TaskStatus, attempt: Option<&Attempt>) -> StopPhase {
    match attempt {
        _ if task.outcome.state == State::Pending => StopPhase::Queued,
        Some(Attempt { end: Some(_), .. }) => StopPhase::LeavingQueue,
        Some(Attempt { exit: Some(_), .. }) if job.stage.is_some() => StopPhase::CopyingOutput,
        Some(_) if job.script.is_some() => StopPhase::ScriptExiting,
        Some(Attempt { invocation: Some(_), .. }) => {
            let limit = job.task(task.index).resources().time;
            let limit = limit.map_or(Duration::MAX, |time| time.duration());
            StopPhase::Exiting { time_to_save: job.time_to_save(limit) }
        }
        _ => StopPhase::Starting,
    }
}
