//! What is kept at the end of a time limit: time to save work, to copy output, and to queue again.

use std::time::Duration;

use crate::{Job, TimeLimit};

/// Enough to stop the ranks, record that, and queue the task again.
const LEAST_RESERVE: Duration = Duration::from_secs(15);

impl Job {
    /// Whether its command is stopped before its allocation is.
    pub fn ends_early(&self) -> bool {
        self.stages_output() || self.checkpoint_signal.is_some()
    }

    /// The least that is kept at the end of an allocation of this length, if it ends early.
    pub fn reserve(&self, allocated: Duration) -> Duration {
        let stage = self.stage.as_ref().filter(|stage| stage.output);
        stage.map_or(LEAST_RESERVE, |stage| {
            stage.reserve.map_or(a_tenth(allocated), TimeLimit::duration)
        })
    }

    /// How long the workers have after their signal, if they get one.
    pub fn time_to_save(&self, limit: Duration) -> Option<Duration> {
        Some(
            self.checkpoint_signal?
                .ahead
                .map_or(a_tenth(limit).min(limit / 2), TimeLimit::duration),
        )
    }

    /// Refuses a limit under which a submitted task would spend its attempts on stopping.
    pub fn check_margins(&self, time: TimeLimit) -> Result<(), String> {
        let (limit, allocated) = (time.duration(), time.allocated());
        let (reserve, notice) = (self.reserve(allocated), self.time_to_save(limit));
        let work = limit.min(allocated.saturating_sub(reserve));
        if !self.ends_early() || work.saturating_sub(notice.unwrap_or_default()) >= limit / 10 {
            return Ok(());
        }
        let notice = notice.map(|notice| format!(" and notice {} s more", notice.as_secs()));
        Err(format!(
            "the reserve at the job's end takes {} s{}, which leaves under a tenth of time = \"{time}\" for work",
            reserve.as_secs(),
            notice.unwrap_or_default()
        ))
    }
}

fn a_tenth(time: Duration) -> Duration {
    (time / 10).clamp(LEAST_RESERVE, Duration::from_secs(300))
}
