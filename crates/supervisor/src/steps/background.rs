//! Waits for what a rank's command has left running, such as the `gzip` of `> >(gzip > out)`.
//!
//! The supervisor is a subreaper, so all such processes are below it, whatever their environment or
//! session. The launcher sees the rank end only after them, since Slurm kills what outlives a task.

use std::thread;
use std::time::{Duration, Instant};

use itertools::Itertools;
use rankwise_jobs::Background;
use rankwise_linux::{Process, signals};
use rankwise_model::finding::{Code, Finding, Severity, Subject};
use rankwise_model::run::Termination;
use rankwise_process::signals::{SIGKILL, SIGTERM};
use rankwise_process::{SignalForwarder, is_own_helper};
use rankwise_telemetry::HOST_HELPER_COMMAND;

/// A shorter wait is not worth a message.
const LONG_WAIT: Duration = Duration::from_secs(3);
const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// A filter such as `gzip` gets this long to finish before it is sent SIGTERM.
const FLUSH_TIME: Duration = Duration::from_millis(500);
/// SIGTERM and SIGKILL each get this long to take effect.
const KILL_TIMEOUT: Duration = Duration::from_secs(1);

/// These programs exit with status 1 if they could not read or write all their data.
const DATA_WRITERS: [&str; 14] = [
    "gzip", "pigz", "bzip2", "pbzip2", "xz", "zstd", "lz4", "tee", "cat", "dd", "split", "cp",
    "mv", "scp",
];
/// A subshell has the status of its last program, whose name is no longer known.
const SHELLS: [&str; 3] = ["bash", "sh", "zsh"];
/// A shell reports a program that a signal has ended with this status plus the signal's number.
const FIRST_STATUS_OF_SIGNAL: i32 = 128;

/// The times after which the processes are killed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
struct Timeouts {
    /// The time without work.
    idle: Duration,
    total: Duration,
}

impl Timeouts {
    fn new(setting: Option<Background>, has_succeeded: bool, is_being_stopped: bool) -> Self {
        let seconds = |idle, total| Self {
            idle: Duration::from_secs(idle),
            total: Duration::from_secs(total),
        };
        match setting {
            // A script dies of the signal at once, while its program still saves. The sender of the
            // signal decides how long that may take.
            _ if is_being_stopped => seconds(5, 600),
            // A filter beside the monitors still gets to finish.
            Some(Background::Kill) => seconds(1, 10),
            // The other ranks are stopped only when this one has ended.
            _ if !has_succeeded => seconds(1, 10),
            Some(Background::Wait(time)) => Self { idle: time.duration(), total: time.duration() },
            None => seconds(30, 600),
        }
    }
}

/// The totals of a set of processes.
#[derive(Debug, Clone, Copy, Default)]
struct Activity {
    cpu_time: Duration,
    transferred_bytes: u64,
    waits_for_io: bool,
}

impl Activity {
    fn of(processes: &[Process]) -> Self {
        Self {
            cpu_time: processes.iter().map(|it| it.cpu_time + it.childrens_cpu_time).sum(),
            transferred_bytes: processes.iter().filter_map(Process::transferred_bytes).sum(),
            waits_for_io: processes.iter().any(|process| process.waits_for_io),
        }
    }

    /// A monitor that wakes up now and then takes minutes to do this much. A total falls when one of
    /// the processes has finished, which is progress too.
    fn is_work_since(self, earlier: Self) -> bool {
        self.waits_for_io
            || self.cpu_time.abs_diff(earlier.cpu_time) >= Duration::from_millis(300)
            || self.transferred_bytes.abs_diff(earlier.transferred_bytes) >= 1 << 20
    }
}

/// Waits until no process is left. The findings are about processes that have failed or had to be
/// killed, and an error among them fails the task.
pub(crate) fn wait(
    forwarder: &mut SignalForwarder,
    setting: Option<Background>,
    termination: Termination,
    subject: &Subject,
    on_long_wait: &dyn Fn(Finding),
) -> Vec<Finding> {
    let announce = |names: &str| {
        let message = format!("the command has exited, and left {names} running");
        let advice = "The task ends when those processes have finished.";
        on_long_wait(Finding::new(
            Severity::Info,
            Code::LeftRunning,
            subject.clone(),
            message,
            advice,
        ));
    };
    let overdue = wait_until_timeout(forwarder, setting, termination, announce);
    // Failures are judged before the kill, which would cause more of them.
    let mut findings = Vec::new();
    if termination.is_clean() {
        let failed = forwarder.failed_orphans();
        findings.extend(failed.filter_map(|(name, status)| judge_failure(name, status, subject)));
    }
    findings.extend(overdue.and_then(|overdue| overdue.finding(setting, termination, subject)));
    kill_all(forwarder);
    findings
}

/// The processes that were still there at a timeout.
struct Overdue {
    names: String,
    waited: Duration,
    is_working: bool,
}

impl Overdue {
    fn finding(
        &self,
        setting: Option<Background>,
        termination: Termination,
        subject: &Subject,
    ) -> Option<Finding> {
        let Self { names, waited, is_working } = self;
        let wait_advice = "If it does real work, set background = \"1h\" in the job file, or wait for it in the command.";
        let (severity, advice) = match setting {
            Some(Background::Kill) if !is_working => return None,
            Some(Background::Kill) => (Severity::Warning, wait_advice.to_owned()),
            _ => (
                if termination.is_clean() { Severity::Error } else { Severity::Info },
                format!("{wait_advice} If it is a monitor or a daemon, set background = \"kill\"."),
            ),
        };
        let message = format!(
            "the command left {names} running, which had to be killed after {} s",
            waited.as_secs()
        );
        Some(Finding::new(severity, Code::LeftRunning, subject.clone(), message, advice))
    }
}

fn wait_until_timeout(
    forwarder: &mut SignalForwarder,
    setting: Option<Background>,
    termination: Termination,
    announce: impl Fn(&str),
) -> Option<Overdue> {
    let start = Instant::now();
    let mut last_work_at = start;
    let mut last_activity = Activity::default();
    let mut is_announced = false;
    let mut has_forwarded_signal = false;
    loop {
        let left = forwarder.orphans();
        if left.iter().all(|process| is_abandoned_sleep(process) || is_host_helper(process)) {
            return None;
        }
        // The sampler, which was the sentinel, has ended with the command.
        forwarder.replace_exited_sentinel();
        let activity = Activity::of(&left);
        if activity.is_work_since(last_activity) {
            last_work_at = Instant::now();
            last_activity = activity;
        }
        let names = left.iter().filter(|it| !it.has_ended).map(|it| &it.name).unique().join(", ");
        let is_being_stopped = forwarder.has_had_terminating_signal();
        let timeouts = Timeouts::new(setting, termination.is_clean(), is_being_stopped);
        let is_working = last_work_at.elapsed() < timeouts.idle;
        if !is_working || start.elapsed() >= timeouts.total {
            return Some(Overdue { names, waited: start.elapsed(), is_working });
        }
        // With cgroups Slurm signals only the task, so a script's program has had no signal.
        if is_being_stopped && !has_forwarded_signal && start.elapsed() > FLUSH_TIME {
            has_forwarded_signal = true;
            if !forwarder.has_group_had_terminating_signal() {
                signal_all(&left, SIGTERM);
            }
        }
        if !is_announced && !is_being_stopped && start.elapsed() > LONG_WAIT {
            is_announced = true;
            announce(&names);
        }
        thread::sleep((start.elapsed() / 4).clamp(Duration::from_millis(1), POLL_INTERVAL));
    }
}

/// Killing a loop such as `while true; do nvidia-smi; sleep 60; done` leaves its `sleep` behind, with
/// no shell that would go on after it.
fn is_abandoned_sleep(process: &Process) -> bool {
    process.name == "sleep" && process.parent == std::process::id()
}

/// `check` can leave this process behind, waiting for a file server that does not answer.
fn is_host_helper(process: &Process) -> bool {
    is_own_helper(process) && process.first_argument().as_deref() == Some(HOST_HELPER_COMMAND)
}

/// No shell looks at the status of `> >(gzip > out)`. Other programs, such as `grep` and daemons
/// whose client has gone, exit with a failure when all is well.
fn judge_failure(name: &str, status: i32, subject: &Subject) -> Option<Finding> {
    let severity = if DATA_WRITERS.contains(&name) && status == 1 {
        Severity::Error
    } else if SHELLS.contains(&name) && status < FIRST_STATUS_OF_SIGNAL {
        Severity::Info
    } else {
        return None;
    };
    let message = format!("{name}, which ran in the background, exited with status {status}");
    let advice = "What it wrote may be incomplete. The log has its message.";
    Some(Finding::new(severity, Code::BackgroundFailed, subject.clone(), message, advice))
}

fn signal_all(processes: &[Process], signal: i32) {
    for process in processes {
        signals::send(process.pid.cast_signed(), signal);
    }
}

/// Ends all orphans, and gives up on one that is stuck in the kernel.
fn kill_all(forwarder: &mut SignalForwarder) {
    let mut left = forwarder.orphans();
    signal_all(&left, SIGTERM);
    let start = Instant::now();
    while !left.is_empty() && start.elapsed() < KILL_TIMEOUT * 2 {
        if start.elapsed() > KILL_TIMEOUT {
            signal_all(&left, SIGKILL);
        }
        thread::sleep(Duration::from_millis(5));
        left = forwarder.orphans();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_copy_and_a_computation_are_work_and_a_monitor_is_not() {
        let idle = Activity::default();
        let monitor =
            Activity { cpu_time: Duration::from_millis(60), transferred_bytes: 90_000, ..idle };
        assert!(!monitor.is_work_since(idle));
        assert!(Activity { cpu_time: Duration::from_secs(1), ..idle }.is_work_since(monitor));
        assert!(Activity { transferred_bytes: 2 << 20, ..idle }.is_work_since(monitor));
        assert!(Activity { waits_for_io: true, ..monitor }.is_work_since(monitor));
    }

    #[test]
    fn a_program_that_saves_after_a_signal_is_waited_for_even_where_daemons_are_not() {
        assert_eq!(Timeouts::new(Some(Background::Kill), true, false).total.as_secs(), 10);
        assert_eq!(
            Timeouts::new(Some(Background::Kill), false, true),
            Timeouts::new(None, false, true)
        );
    }
}
