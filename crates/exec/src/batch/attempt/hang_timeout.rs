//! Ends an attempt that has hung for as long as its `hang-timeout`. The nodes find the hang and
//! record it.

use std::time::{Duration, Instant};

use rankwise_model::finding::{Code, Entity, Finding, Severity};
use rankwise_model::job::Cause;
use rankwise_record::StackFiles;

pub(super) struct HangTimeout {
    limit: Duration,
    files: StackFiles,
    next_look: Instant,
}

impl HangTimeout {
    pub(super) fn new(limit: Duration, files: StackFiles) -> Self {
        Self { limit, files, next_look: Instant::now() + limit }
    }

    /// Only the length that the nodes have confirmed counts, so a task that has resumed is never ended.
    pub(super) fn check(&mut self) -> Option<Cause> {
        if Instant::now() < self.next_look {
            return None;
        }
        let interval = (self.limit / 30).clamp(Duration::from_secs(1), Duration::from_secs(20));
        self.next_look = Instant::now() + interval;
        let is_due = self.files.open_hang()?.seconds >= self.limit.as_secs_f64();
        is_due.then_some(Cause::HangTimeout(self.limit))
    }
}

/// Says why a task gets no further attempt although it has some left.
pub(super) fn hangs_again() -> Finding {
    let message = "the task has hung in two attempts in a row without writing a new {checkpoint}, so \
                   it gets no further attempt";
    let advice = "Remove the cause of the hang, and then run: rankwise resume";
    Finding::new(Severity::Warning, Code::NotRequeued, Entity::ThisJob, message, advice)
}
