//! What the system lets the profiler do. It is learnt from the refusals, and remembered.

use std::io;

use itertools::Itertools;
use rankwise_linux::read_value;
use rankwise_model::profile::Restriction;

use super::perf::{PerfEvent, can_freeze_node};
use super::return_watch::ReturnWatch;
use super::tracee::Tracee;
use crate::arch;

/// The outcomes of one kind of attempt. A single process can refuse what all others allow.
#[derive(Default)]
struct Attempts {
    successes: u64,
    failures: u64,
    last_error: Option<String>,
}

impl Attempts {
    fn note<T>(&mut self, result: io::Result<T>) -> Option<T> {
        match &result {
            Ok(_) => self.successes += 1,
            // The thread has exited, or its stack pointer was garbage.
            Err(error) if matches!(error.raw_os_error(), Some(libc::ESRCH | libc::EFAULT)) => {}
            Err(error) => {
                self.failures += 1;
                self.last_error = Some(error.kind().to_string());
            }
        }
        result.ok()
    }

    /// Returns the error if the attempts have mostly failed.
    fn refusal(&self) -> Option<&str> {
        self.last_error.as_deref().filter(|_| self.failures > self.successes)
    }
}

pub(crate) struct Access {
    perf: Attempts,
    perf_may_see_kernel: bool,
    is_perf_unsafe: bool,
    can_stop_threads: bool,
    stops: Attempts,
    memory_reads: Attempts,
    /// Whether each sample of a running thread has had a stack.
    with_stack: u64,
    without_stack: u64,
    unsupported_python: Option<String>,
}

impl Access {
    pub(crate) fn new() -> Self {
        Self::on_kernel(&rustix::system::uname().release().to_string_lossy())
    }

    fn on_kernel(release: &str) -> Self {
        Self {
            is_perf_unsafe: can_freeze_node(release),
            perf: Attempts::default(),
            perf_may_see_kernel: true,
            can_stop_threads: arch::CAN_RESTART_CALLS && Tracee::is_supported(),
            stops: Attempts::default(),
            memory_reads: Attempts::default(),
            with_stack: 0,
            without_stack: 0,
            unsupported_python: None,
        }
    }

    pub(crate) fn open_perf_event(&mut self, pid: u32, tid: u32) -> Option<PerfEvent> {
        if self.is_perf_unsafe {
            return None;
        }
        let mut event = PerfEvent::open(pid, tid, self.perf_may_see_kernel);
        if event.is_err() && self.perf_may_see_kernel {
            event = PerfEvent::open(pid, tid, false);
            self.perf_may_see_kernel = event.is_err();
        }
        match &event {
            Ok(_) => log::debug!("sampling thread {tid} through a perf event"),
            Err(error) => log::debug!("thread {tid} gets no perf event: {error}"),
        }
        self.perf.note(event)
    }

    pub(crate) fn watch_return(&self, tid: u32, return_address: u64) -> Option<ReturnWatch> {
        if self.is_perf_unsafe || !arch::HAS_TRANSPARENT_BREAKPOINTS {
            return None;
        }
        ReturnWatch::arm(tid, return_address)
            .inspect_err(|error| log::debug!("thread {tid} gets no breakpoint: {error}"))
            .ok()
    }

    pub(crate) fn can_stop_threads(&self) -> bool {
        self.can_stop_threads
    }

    pub(crate) fn note_stop<T>(&mut self, result: io::Result<T>) -> Option<T> {
        self.stops.note(result)
    }

    pub(crate) fn note_memory_read<T>(&mut self, result: io::Result<T>) -> Option<T> {
        self.memory_reads.note(result)
    }

    pub(crate) fn note_running_sample(&mut self, has_stack: bool) {
        *if has_stack { &mut self.with_stack } else { &mut self.without_stack } += 1;
    }

    pub(crate) fn note_unsupported_python(&mut self, version: String) {
        self.unsupported_python = Some(version);
    }

    /// Returns what is missing from the profile and why, unless nothing is.
    pub(crate) fn restriction(&self) -> Option<Restriction> {
        let is_stop_refused = !self.can_stop_threads || self.stops.refusal().is_some();
        let lacks_running_stacks = self.without_stack > self.with_stack
            && (self.is_perf_unsafe || self.perf.refusal().is_some())
            && is_stop_refused;
        let mut causes = Vec::new();
        if lacks_running_stacks {
            let setting = setting("perf_event_paranoid", 3);
            causes.push(match self.perf.refusal() {
                Some(error) => format!("perf events were refused ({error}{setting})"),
                None => "perf events could freeze a node with Linux 6.16 or 6.17".to_owned(),
            });
            causes.push(match self.stops.refusal() {
                Some(error) => format!("ptrace was refused ({error}{})", ptrace_scope()),
                None if arch::CAN_RESTART_CALLS => "ptrace needs Linux 4.7".to_owned(),
                None => "ptrace is not used on Arm, where it could disturb the program".to_owned(),
            });
        }
        let unreadable = self.memory_reads.refusal();
        causes.extend(unreadable.map(|error| {
            format!("the program's memory cannot be read ({error}{})", ptrace_scope())
        }));
        let python = self.unsupported_python.as_ref();
        causes.extend(python.map(|version| format!("rankwise cannot read Python {version}")));
        (!causes.is_empty()).then(|| Restriction {
            lacks_running_stacks,
            lacks_blocked_stacks: unreadable.is_some(),
            lacks_python_stacks: unreadable.is_some() || python.is_some(),
            cause: causes.iter().join(", and "),
        })
    }
}

fn ptrace_scope() -> String {
    setting("yama/ptrace_scope", 2)
}

/// Names a setting of the kernel if it is high enough to explain a refusal.
fn setting(name: &str, forbidding: i32) -> String {
    match read_value::<i32>(format!("/proc/sys/kernel/{name}")) {
        Some(value) if value >= forbidding => {
            format!("; kernel.{} is {value}", name.replace('/', "."))
        }
        _ => String::new(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_kernels_that_a_perf_event_could_freeze_get_none() {
        let releases = ["6.16.4", "6.17.0-5-generic", "6.1.0-17-amd64", "6.15.9", "6.18.0"];
        assert_eq!(releases.map(can_freeze_node), [true, true, false, false, false]);

        let mut access = Access { can_stop_threads: false, ..Access::on_kernel(releases[1]) };
        assert!(access.open_perf_event(std::process::id(), std::process::id()).is_none());
        access.note_running_sample(false);
        assert!(access.restriction().unwrap().cause.contains("Linux 6.16 or 6.17"));
    }
}
