//! Reads the standard error of the script that loads a job's `source` files and modules.

use std::fmt;

use itertools::Itertools;
use regex::regex;

/// The script starts its own reports with this byte, the record separator.
const MARKER: u8 = 0o36;
/// The shell's status for a command or a file that does not exist.
const NOT_FOUND: u8 = 127;

#[derive(Debug, Clone, Default)]
pub(super) struct Transcript {
    /// The text that a batch script's log would show. It can quote a line with a token.
    pub text: Vec<u8>,
    pub failed_commands: Vec<FailedCommand>,
    /// The `source` or `module load` that has stopped the script.
    pub failed_step: Option<FailedStep>,
}

impl Transcript {
    /// Separates the reports from the text. `read_line` returns a line of a file by its number.
    pub(super) fn parse(stderr: &[u8], read_line: impl Fn(&str, u32) -> Option<String>) -> Self {
        let mut text = Vec::new();
        let mut failed_step = None;
        let mut trapped = Vec::new();
        let mut bash_errors = Vec::new();
        for line in stderr.split_inclusive(|&byte| byte == b'\n') {
            let marker = line.iter().rposition(|&byte| byte == MARKER);
            let (before, report) =
                marker.map_or((line, &[][..]), |at| (&line[..at], &line[at + 1..]));
            let report = String::from_utf8_lossy(report);
            if let Some(command) = FailedCommand::from_report(report.trim_end()) {
                text.extend(before);
                trapped.push(command);
            } else if let Some(step) = FailedStep::from_report(report.trim_end()) {
                text.extend(before);
                text.extend(format!("{step}\n").bytes());
                failed_step = Some(step);
            } else {
                text.extend(line);
                bash_errors.extend(FailedCommand::from_bash_error(line, &read_line));
            }
        }
        // Of several reports about one line, "not found" wins, and then the trap's with the real status.
        let reports = trapped.into_iter().chain(bash_errors);
        let reports = reports.sorted_by_key(|command| !command.is_not_found());
        let failed_commands = reports.unique_by(FailedCommand::location).collect();
        Self { text, failed_commands, failed_step }
    }
}

#[derive(Debug, Clone)]
pub(super) struct FailedStep {
    command: String,
    status: u8,
}

impl FailedStep {
    fn from_report(report: &str) -> Option<Self> {
        let (status, command) = report.strip_prefix("step ")?.split_once(' ')?;
        Some(Self { command: command.to_owned(), status: status.parse().ok()? })
    }
}

impl fmt::Display for FailedStep {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} failed with status {}", self.command, self.status)
    }
}

/// A failed command inside a `source` file. Its text is left out, since it may hold a token.
#[derive(Debug, Clone)]
pub(super) struct FailedCommand {
    file: String,
    line: u32,
    status: u8,
}

impl FailedCommand {
    fn from_report(report: &str) -> Option<Self> {
        let (status, line, file) = report.splitn(3, ' ').collect_tuple()?;
        Some(Self { file: file.to_owned(), line: line.parse().ok()?, status: status.parse().ok()? })
    }

    /// Reads an error that bash has printed about a line whose status no trap sees, such as
    /// `cd /gone && make`.
    fn from_bash_error(
        error: &[u8],
        read_line: impl Fn(&str, u32) -> Option<String>,
    ) -> Option<Self> {
        let error_regex = regex!(r"^(.+?): line (\d+): (.*)");
        let handles_failure_regex = regex!(r"\|\||^\s*(if|elif|while|until)\s");
        let sources_regex = regex!(r"(^|[;&({]|then|do)\s*(source|\.)\s");
        let missing_file_regex = regex!(r"^[^:]+: No such file or directory$");

        let error = String::from_utf8_lossy(error);
        let (_, [file, line, message]) = error_regex.captures(&error)?.extract();
        let line = line.parse().ok()?;
        let code = read_line(file, line)?;
        if message.starts_with("warning:") || handles_failure_regex.is_match(&code) {
            return None;
        }
        let is_not_found = sources_regex.is_match(&code) && missing_file_regex.is_match(message);
        Some(Self { file: file.to_owned(), line, status: if is_not_found { NOT_FOUND } else { 1 } })
    }

    pub(super) fn is_not_found(&self) -> bool {
        self.status == NOT_FOUND
    }

    pub(super) fn location(&self) -> String {
        format!("{}:{}", self.file, self.line)
    }
}

impl fmt::Display for FailedCommand {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.status {
            NOT_FOUND => write!(f, "the command or file at {} was not found", self.location()),
            status => write!(f, "the command at {} failed with status {status}", self.location()),
        }
    }
}
