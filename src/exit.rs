//! The exit codes, which are a promise to scripts.

use std::ffi::OsStr;
use std::io;
use std::process::ExitCode;

use rankwise_model::finding::{Finding, Severity};
use rankwise_model::job::{State, TaskOutcome};
use rankwise_model::run::{Run, Termination};

use crate::output;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Exit {
    Success,
    Failure,
    BadInput,
    /// A wrapped command's own status, or a shell's for one that cannot be started.
    Status(u8),
    /// The process is to die of this signal, now that the results are safe.
    Signal(i32),
}

/// An error in what the user asked for.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct BadInput(pub String);

impl Exit {
    pub fn of_error(error: &anyhow::Error) -> Self {
        let is_bad_input = error.is::<BadInput>()
            || error.is::<rankwise_placement::Error>()
            || error.is::<rankwise_topology::Error>()
            || error.is::<rankwise_jobs::JobError>()
            || matches!(error.downcast_ref(), Some(rankwise_exec::Error::Refused(_)));
        if is_bad_input { Self::BadInput } else { Self::Failure }
    }

    /// Says why `program` did not start, and returns the status that a shell would.
    pub fn of_failed_start(program: &OsStr, error: io::Error) -> Self {
        let error = rankwise_supervisor::Error::CannotRun(program.to_owned(), error);
        output::error_once(&format!("error: {error}\n"));
        Self::Status(error.exit_status() as u8)
    }

    pub fn of_termination(termination: Termination) -> Self {
        termination.signal.map_or(Self::Status(termination.status.unwrap_or(0) as u8), Self::Signal)
    }

    /// Returns the command's own status, unless that would hide a failure.
    pub fn of_outcome(outcome: &TaskOutcome) -> Self {
        let own = outcome.exit_code.or(outcome.signal.map(|signal| 128 + signal));
        match (outcome.state, own.and_then(|status| u8::try_from(status).ok())) {
            (State::Succeeded, _) => Self::Success,
            (State::Failed, Some(status @ 1..)) => Self::Status(status),
            _ => Self::Failure,
        }
    }

    pub fn of_run(run: &Run) -> Self {
        run.termination
            .and_then(|ending| ending.signal)
            .map_or(Self::of_findings(&run.findings), Self::Signal)
    }

    /// Returns the status for the errors among `findings`. A fault of the machine outranks bad input.
    pub fn of_findings(findings: &[Finding]) -> Self {
        let errors = || findings.iter().filter(|finding| finding.severity == Severity::Error);
        match (errors().next(), errors().all(|error| error.code.is_bad_input())) {
            (None, _) => Self::Success,
            (Some(_), true) => Self::BadInput,
            (Some(_), false) => Self::Failure,
        }
    }
}

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> Self {
        Self::from(match exit {
            Exit::Success => 0,
            Exit::Failure => 1,
            Exit::BadInput => 2,
            Exit::Status(status) => status,
            Exit::Signal(signal) => {
                let _ = rankwise_process::signals::die_of(signal);
                128 + signal as u8
            }
        })
    }
}
