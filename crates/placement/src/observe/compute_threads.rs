//! Tells a process's compute threads from the helper threads of its libraries.

use std::time::Duration;

use rankwise_linux::{Thread, read_text};

/// How the threads of communication libraries and GPU runtimes are named. They poll or wait beside
/// the compute threads, and are meant to share their cores.
const HELPER_PREFIXES: [&str; 5] = ["gloo", "pt_", "NCCL", "cuda", "async"];

/// Counts the threads of process `pid` that want a core now, and have done a fair part of its work.
pub(super) fn count(pid: u32, tasks: &[Thread]) -> u32 {
    let is_named_helper = |task: &Thread| {
        let name = read_text(format!("/proc/{pid}/task/{}/comm", task.id)).unwrap_or_default();
        task.id != pid && HELPER_PREFIXES.iter().any(|prefix| name.starts_with(prefix))
    };
    let runnable = tasks.iter().filter(|task| task.running && !is_named_helper(task));
    count_busy(&runnable.map(|task| task.cpu_time).collect::<Vec<_>>())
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
