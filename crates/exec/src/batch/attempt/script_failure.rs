//! Says why a batch script has failed. Unlike a program, a script may go on after an error, so the
//! last error of its programs need not be the reason for its exit status.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;

use rankwise_failure::closing_shell_error;
use rankwise_model::finding::{Code, Entity, Finding, Severity};
use rankwise_model::job::{Failure, FailureKind, RankExit};
use rankwise_record::AttemptFolder;

use super::failure;
use crate::batch::launch::LaunchFacts;

const LOG_END_BYTES: u64 = 4096;
/// A shell's status is this plus the number of the signal that has killed a command.
const SIGNAL_STATUS_BASE: i32 = 128;

pub(super) struct FailureSearch<'a> {
    pub folder: &'a AttemptFolder,
    pub launch: &'a LaunchFacts,
    pub last_exit: Option<&'a RankExit>,
    /// The user's file, and the copy of it that error messages name.
    pub script: &'a Path,
    pub running_copy: &'a Path,
}

pub(super) struct Explanation {
    pub failure: Option<Failure>,
    pub failed_step: Option<Finding>,
}

impl FailureSearch<'_> {
    /// Explains a script that has ended with this status, or of a signal.
    pub(super) fn explain(&self, status: Option<i32>) -> Explanation {
        let closing = self.log_end().ok().and_then(|text| closing_shell_error(&text));
        let closing = closing.map(|failure| self.with_own_name(failure));
        if self.has_outlived_failed_step(status) {
            return Explanation { failure: closing, failed_step: self.failed_step() };
        }
        let failure = match (self.last_error(), closing) {
            (Some(mut error), Some(closing)) if !closing.message.contains(&error.message) => {
                error.message +=
                    &format!("; the script went on, and ended with {}", closing.message);
                Some(error)
            }
            (error, closing) => error.or(closing),
        };
        Explanation { failure, failed_step: None }
    }

    /// Reports a job step whose failure is not that of the script.
    pub(super) fn failed_step(&self) -> Option<Finding> {
        let failure = self.last_exit.and_then(|_| self.last_error())?;
        // A bare exit status may be one that the script expects, as that of a test.
        let is_certain = !matches!(failure.kind, FailureKind::Exit | FailureKind::ErrorLine);
        let severity = if is_certain { Severity::Warning } else { Severity::Info };
        let subject = failure.rank.map_or(Entity::ThisJob, |rank| Entity::Ranks(vec![rank]));
        // The error itself is left out. It quotes the log, which others may not be allowed to read.
        let step = self.last_exit?.step?;
        let message = format!("job step {step} has failed, and the script went on");
        let advice = "If the script should stop there, write srun ... || exit. To see the output, run: rankwise logs";
        Some(
            Finding::new(severity, Code::FailedStep, subject, message, advice).at(failure.location),
        )
    }

    /// Returns whether a later step has succeeded, and the script has a status of its own.
    fn has_outlived_failed_step(&self, status: Option<i32>) -> bool {
        let Some(exit) = self.last_exit else { return false };
        let last_step = self.folder.steps().unwrap_or_default().pop();
        let is_status_of_step =
            status == exit.termination.status || status > Some(SIGNAL_STATUS_BASE);
        last_step > exit.step && !is_status_of_step
    }

    fn last_error(&self) -> Option<Failure> {
        failure::find(self.folder, 0, self.launch).map(|failure| self.with_own_name(failure))
    }

    /// Names the user's file in place of its copy. An error in that file belongs to no rank.
    fn with_own_name(&self, mut failure: Failure) -> Failure {
        let name_of =
            |file: &Path| file.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let (name, copy_name) = (name_of(self.script), name_of(self.running_copy));
        failure.message = failure.message.replace(&*self.running_copy.to_string_lossy(), &name);
        if let Some((file, line)) = failure.location.as_ref().and_then(|it| it.rsplit_once(':'))
            && file == copy_name
        {
            let location = Some(format!("{name}:{line}"));
            return Failure { rank: None, host: None, location, ..failure };
        }
        failure
    }

    fn log_end(&self) -> io::Result<String> {
        let mut log = File::open(self.folder.log())?;
        log.seek(SeekFrom::Start(log.metadata()?.len().saturating_sub(LOG_END_BYTES)))?;
        let mut bytes = Vec::new();
        log.take(LOG_END_BYTES).read_to_end(&mut bytes)?;
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }
}
