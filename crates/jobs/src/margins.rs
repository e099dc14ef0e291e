//! The time that is kept at the end of a time limit to save work, copy output and queue again.

use std::time::Duration;

use crate::{Job, TimeLimit};

/// This is enough to stop the ranks, record that, and queue the task again.
const MIN_RESERVE: Duration = Duration::from_secs(15);

impl Job {
    /// Returns whether the command is stopped before its allocation ends.
    pub fn ends_early(&self) -> bool {
        self.stages_output() || self.checkpoint_signal.is_some()
    }

    /// Returns the least time that is kept at the end of an allocation, if the job ends early.
    pub fn reserve(&self, allocated: Duration) -> Duration {
        let stage = self.stage.as_ref().filter(|stage| stage.output);
        stage.map_or(MIN_RESERVE, |stage| {
            stage.reserve.map_or(default_margin(allocated), TimeLimit::duration)
        })
    }

    /// Returns how long the workers have after the checkpoint signal, if they get one.
    pub fn time_to_save(&self, limit: Duration) -> Option<Duration> {
        Some(
            self.checkpoint_signal?
                .ahead
                .map_or(default_margin(limit).min(limit / 2), TimeLimit::duration),
        )
    }

    /// Refuses a limit under which a submitted task would spend its attempts on stopping.
    pub fn check_margins(&self, time: TimeLimit) -> Result<(), String> {
        let limit = time.duration();
        let reserve = self.reserve(time.allocated());
        let time_to_save = self.time_to_save(limit);
        let run_time = limit.min(time.allocated().saturating_sub(reserve));
        let work_time = run_time.saturating_sub(time_to_save.unwrap_or_default());
        if !self.ends_early() || work_time >= limit / 10 {
            return Ok(());
        }
        let mut margins = format!("the reserve at the job's end takes {} s", reserve.as_secs());
        if let Some(time_to_save) = time_to_save {
            margins += &format!(" and notice {} s more", time_to_save.as_secs());
        }
        Err(format!(
            "{margins}, which leaves less than a tenth of the time limit of {time} for work. \
             Raise time."
        ))
    }
}

fn default_margin(time: Duration) -> Duration {
    (time / 10).clamp(MIN_RESERVE, Duration::from_secs(300))
}
