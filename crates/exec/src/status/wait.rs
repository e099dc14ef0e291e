//! Waits for a job's tasks to end.

use std::thread;
use std::time::{Duration, Instant};

use rankwise_model::job::{State, TaskList, TaskStatus};

use super::job_status::JobStatus;
use crate::error::Result;
use crate::job_run::JobRun;

const SHORTEST_PAUSE: Duration = Duration::from_millis(500);
/// Slurm's manual asks not to call `squeue` in a tight loop, so the pauses grow up to this.
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

/// Returns once none of the `wanted` tasks is pending or running, or they can never start. Until then, `on_waiting` is called
/// with each status.
pub fn wait_for_tasks<'a>(
    run: &'a JobRun,
    wanted: &TaskList,
    mut on_waiting: impl FnMut(&JobStatus),
) -> Result<JobStatus<'a>> {
    let mut status = JobStatus::query(run)?;
    let mut pause = SHORTEST_PAUSE;
    let mut has_looked_twice = false;
    loop {
        let is_active =
            |task: &&TaskStatus| wanted.contains(task.index) && !task.outcome.state.is_final();
        let active: Vec<_> = status.tasks.iter().filter(is_active).collect();
        if active.is_empty() {
            // A network file system may show a task's last lines later than Slurm shows its end.
            let is_doubtful = |it: &TaskStatus| it.outcome.state == State::Lost && it.job.is_some();
            if has_looked_twice || !status.tasks.iter().any(is_doubtful) {
                return Ok(status);
            }
            has_looked_twice = true;
        }
        if status.waits_for_runs() {
            if status.blockage().is_some() {
                return Ok(status);
            }
            // The task that should have released the run may not have reached the scheduler.
            let _ = run.release_if_ready();
        }
        on_waiting(&status);
        pause = sleep_unless_ended(run, &active, pause);
        status.refresh()?;
    }
}

/// Sleeps for `pause`, or until the record shows that the `active` tasks have all ended. Returns the
/// next pause.
fn sleep_unless_ended(run: &JobRun, active: &[&TaskStatus], pause: Duration) -> Duration {
    // The last task usually ends last, so this mostly reads one file.
    let have_all_ended = || {
        active.iter().rev().all(|task| {
            run.record.attempt(task.index, task.attempt()).read().is_ok_and(|it| it.end.is_some())
        })
    };
    let start = Instant::now();
    let had_all_ended = have_all_ended();
    while start.elapsed() < pause {
        thread::sleep((pause / 8).clamp(Duration::from_millis(100), Duration::from_secs(2)));
        if !had_all_ended && have_all_ended() {
            return SHORTEST_PAUSE;
        }
    }
    longer(pause)
}

fn longer(pause: Duration) -> Duration {
    (pause * 3 / 2).min(LONGEST_PAUSE)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_queue_is_read_11_times_in_the_first_minute_and_then_once_a_minute() {
        let mut readings_by_minute = [0; 6];
        let mut now = Duration::ZERO;
        let mut pause = SHORTEST_PAUSE;
        while let Some(readings) = readings_by_minute.get_mut(now.as_secs() as usize / 60) {
            *readings += 1;
            now += pause;
            pause = longer(pause);
        }
        assert_eq!(readings_by_minute, [11, 1, 1, 1, 1, 1]);
    }
}
