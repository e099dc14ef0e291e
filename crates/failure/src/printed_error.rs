//! An error as a program or its runtime has printed it.

use rankwise_model::job::FailureKind;

use crate::backtrace::{Backtrace, FindBinary};
use crate::kinds::kind_of;

#[derive(Debug, Clone, Default)]
pub(crate) struct PrintedError {
    pub kind: FailureKind,
    pub message: String,
    /// The rank that the message itself names, which counts for more than whose output it is.
    pub rank: Option<u32>,
    /// The process that the message names.
    pub process: Option<ProcessId>,
    pub location: Option<String>,
    /// The addresses from which the location follows, if the message does not give it.
    pub backtrace: Backtrace,
    /// No program goes on after such an error. One may after a traceback or an ERROR line.
    pub is_fatal: bool,
    /// The error only says how the rank ended, and an error just before it says why.
    pub is_abort: bool,
}

/// A process on one of the task's hosts.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct ProcessId {
    host: String,
    pid: u32,
}

impl ProcessId {
    /// The domain is left out, since MPI libraries do not print it.
    pub fn new(host: &str, pid: u32) -> Self {
        Self { host: host.split('.').next().unwrap_or(host).to_owned(), pid }
    }
}

impl PrintedError {
    /// Returns an error of the kind that its message shows, or else of the kind `otherwise`.
    pub(crate) fn new(message: &str, otherwise: FailureKind) -> Self {
        let kind = kind_of(message).unwrap_or(otherwise);
        Self { kind, message: message.trim().to_owned(), ..Self::default() }
    }

    pub(crate) fn fatal(message: &str, otherwise: FailureKind) -> Self {
        Self { is_fatal: true, ..Self::new(message, otherwise) }
    }

    pub(crate) fn find_location(&self, find_binary: FindBinary) -> Option<String> {
        let is_from_handler = self.kind != FailureKind::MpiAbort;
        self.location.clone().or_else(|| self.backtrace.location(is_from_handler, find_binary))
    }

    pub(crate) fn of_signal(signal: i32) -> Self {
        let kind = match signal {
            libc::SIGSEGV | libc::SIGBUS => FailureKind::MemoryFault,
            libc::SIGILL => FailureKind::IllegalInstruction,
            _ => FailureKind::Signal,
        };
        let description = SIGNALS.iter().find(|(number, _)| *number == signal);
        let description = description.map(|(_, text)| format!(" ({})", text.to_lowercase()));
        let name = rankwise_process::signals::name(signal);
        let message = format!("killed by {name}{}", description.unwrap_or_default());
        Self { kind, message, is_fatal: true, is_abort: signal == libc::SIGABRT, ..Self::default() }
    }
}

/// The fatal signals, as `strsignal` describes them.
const SIGNALS: [(i32, &str); 5] = [
    (libc::SIGSEGV, "Segmentation fault"),
    (libc::SIGBUS, "Bus error"),
    (libc::SIGILL, "Illegal instruction"),
    (libc::SIGFPE, "Floating point exception"),
    (libc::SIGABRT, "Aborted"),
];

/// Returns the signal that a description such as `Bus error (core dumped)` or `SIGBUS` starts with.
pub(crate) fn signal_named(text: &str) -> Option<i32> {
    // Python writes "Floating-point exception".
    let text = text.replace('-', " ");
    let all = SIGNALS.into_iter().chain([(libc::SIGKILL, "Killed")]);
    let is_named = |&(number, description): &(i32, &str)| {
        text.starts_with(description) || text.starts_with(&rankwise_process::signals::name(number))
    };
    all.into_iter().find(is_named).map(|(number, _)| number)
}

/// Writes `solver.f90:212`, as the profiler does.
pub(crate) fn location(path: &str, line: &str) -> String {
    format!("{}:{line}", path.rsplit('/').next().unwrap_or(path))
}
