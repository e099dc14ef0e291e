//! The complaints of a shell, and of the commands with which scripts handle files.

use rankwise_model::job::{Failure, FailureKind};
use rankwise_model::shortened;
use regex::regex;

use crate::cause::MAX_MESSAGE_CHARS;
use crate::printed_error::PrintedError;

/// Returns the complaint with which a script's output ends, if it ends with one.
pub fn closing_shell_error(output: &str) -> Option<Failure> {
    let complaint = regex!(
        r"^((cp|mv|rm|rmdir|ln|ls|cat|mkdir|chmod|touch|tar|gzip|sed|rsync|sbatch): |.*: line \d+: )"
    );
    // These only sum up the lines before them.
    let summary = regex!(r"^(tar: Exiting|tar: Error is not|rsync error:|\s*$)");
    let line = output.lines().rfind(|line| !summary.is_match(line))?;
    complaint.is_match(line).then(|| {
        let error = PrintedError::new(line, FailureKind::ErrorLine);
        let message = shortened(&error.message.replace(char::is_control, " "), MAX_MESSAGE_CHARS);
        Failure { kind: error.kind, message, ..Failure::default() }
    })
}
