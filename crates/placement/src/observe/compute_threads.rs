//! Distinguishes a process's compute threads from the helper threads of its libraries.

use std::time::Duration;

use rankwise_linux::{Thread, read_text};

/// Prefixes of the thread names of communication libraries and GPU runtimes. These threads poll or
/// wait, and are meant to share the cores of the compute threads.
const HELPER_PREFIXES: [&str; 5] = ["gloo", "pt_", "NCCL", "cuda", "async"];

/// Counts the threads of process `pid` that are runnable and have done a fair part of its work.
pub(super) fn count(pid: u32, threads: &[Thread]) -> u32 {
    let is_named_helper = |thread: &Thread| {
        let name = read_text(format!("/proc/{pid}/task/{}/comm", thread.id)).unwrap_or_default();
        thread.id != pid && HELPER_PREFIXES.iter().any(|prefix| name.starts_with(prefix))
    };
    let runnable = threads.iter().filter(|thread| thread.running && !is_named_helper(thread));
    count_busy(&runnable.map(|thread| thread.cpu_time).collect::<Vec<_>>())
}

/// A helper without a name is runnable for a moment now and then, but has used little CPU time.
fn count_busy(cpu_times: &[Duration]) -> u32 {
    let total: Duration = cpu_times.iter().sum();
    let mean = total.checked_div(cpu_times.len() as u32).unwrap_or_default();
    cpu_times.iter().filter(|&&cpu_time| cpu_time > mean / 4).count() as u32
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn helpers_that_have_just_woken_do_not_count_and_a_pool_of_workers_does() {
        assert_eq!(count_busy(&[60, 1, 2].map(Duration::from_secs)), 1);
        assert_eq!(count_busy(&[60, 10, 10, 10].map(Duration::from_secs)), 4);
        assert_eq!(count_busy(&[]), 0);
    }
}
