//! Remembers when the allocation ends, and decides when to ask the scheduler again. Nothing here
//! does I/O or reads a clock.

use std::time::{Duration, Instant};

/// An administrator can change a time limit, so the scheduler's answer is trusted only this long.
const REFRESH_INTERVAL: Duration = Duration::from_secs(300);
/// A scheduler that has not answered is asked again after this time.
const RETRY_INTERVAL: Duration = Duration::from_secs(10);
/// An answer on which a task is about to be stopped may be at most this old.
const URGENT_INTERVAL: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(crate) struct AllocationEnd {
    /// The end, unless it is unknown or the allocation has no time limit.
    pub end: Option<Instant>,
    pub last_query: Option<Query>,
}

pub(crate) struct Query {
    pub at: Instant,
    pub was_answered: bool,
}

impl AllocationEnd {
    pub(crate) fn time_left(&self, now: Instant) -> Option<Duration> {
        Some(self.end?.saturating_duration_since(now))
    }

    /// Returns whether to ask the scheduler, for a caller that acts once only `threshold` is left.
    pub(crate) fn is_stale(&self, now: Instant, threshold: Duration) -> bool {
        let Some(query) = &self.last_query else { return true };
        let interval = if self.time_left(now).is_some_and(|left| left <= threshold) {
            URGENT_INTERVAL
        } else if query.was_answered {
            REFRESH_INTERVAL
        } else {
            RETRY_INTERVAL
        };
        now - query.at > interval
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_scheduler_is_asked_again_sooner_near_the_end_and_after_no_answer() {
        let start = Instant::now();
        let at = |seconds| start + Duration::from_secs(seconds);
        let threshold = Duration::from_secs(60);
        assert!(AllocationEnd::default().is_stale(start, threshold));
        for (end, was_answered, fresh_for) in [
            (Some(3600), true, 300),
            (None, true, 300),
            (Some(3600), false, 10),
            (Some(50), true, 2),
            (Some(50), false, 2),
        ] {
            let last_query = Some(Query { at: start, was_answered });
            let known = AllocationEnd { end: end.map(at), last_query };
            let is_stale = |age| known.is_stale(at(age), threshold);
            assert!(!is_stale(fresh_for) && is_stale(fresh_for + 1), "{end:?}, {was_answered}");
        }
    }
}
