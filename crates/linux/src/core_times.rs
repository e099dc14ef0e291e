//! How long this process's threads have run, and how long they have waited in the run queue.

use procfs::FromRead;
use procfs::process::Schedstat;

use crate::files::entries;

#[derive(Debug, Clone, Copy, Default)]
pub struct CoreTimes {
    running_ns: u64,
    waiting_ns: u64,
}

impl CoreTimes {
    pub fn own() -> Self {
        let mut total = Self::default();
        for id in entries("/proc/self/task") {
            if let Ok(thread) = Schedstat::from_file(format!("/proc/self/task/{id}/schedstat")) {
                total.running_ns += thread.sum_exec_runtime;
                total.waiting_ns += thread.run_delay;
            }
        }
        total
    }

    /// Returns the fraction of their runnable time that the threads have waited for a core. Returns
    /// `None` if the kernel keeps no such statistics, or if a thread's exit has lowered the totals.
    pub fn waiting_share_since(self, before: Self) -> Option<f64> {
        let waiting = self.waiting_ns.checked_sub(before.waiting_ns)?;
        let runnable = self.running_ns.checked_sub(before.running_ns)? + waiting;
        (runnable > 0).then(|| waiting as f64 / runnable as f64)
    }
}
