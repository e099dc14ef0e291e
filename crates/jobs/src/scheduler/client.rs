//! Runs a scheduler's client commands, and turns their failures into errors.

use std::io;
use std::process::{Command, Output};
use std::time::Duration;

use itertools::Itertools;

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("{0} is not on the PATH, so this machine does not seem to be part of a cluster")]
    Missing(String),
    /// A command has failed, and has printed these lines on standard error.
    #[error("{}", .0.join("; "))]
    Failed(Vec<String>),
    #[error("{0}")]
    Refused(String),
}

impl Error {
    /// Returns the message in short. Of a scheduler's own lines, the last one names the cause.
    pub fn last_line(&self) -> String {
        match self {
            Self::Failed(lines) => lines.last().cloned().unwrap_or_default(),
            other => other.to_string(),
        }
    }

    pub(super) fn no_job_id(program: &str, stdout: &str) -> Self {
        Self::Refused(format!("{program} printed {:?} instead of a job id", stdout.trim()))
    }

    pub(super) fn job_not_running(variable: &str, job_id: &str) -> Self {
        Self::Refused(format!(
            "{variable} is {job_id}, but that job is not running. Run: unset {variable}"
        ))
    }
}

pub type Result<T> = std::result::Result<T, Error>;

/// Tries a call up to three times, since a busy scheduler drops calls. Use it for answers that a
/// running job cannot do without.
pub fn retry<T>(call: impl Fn() -> Result<T>) -> Result<T> {
    for seconds in [1, 3] {
        match call() {
            Err(Error::Failed(_) | Error::Refused(_)) => {
                std::thread::sleep(Duration::from_secs(seconds))
            }
            result => return result,
        }
    }
    call()
}

/// Returns what `command` prints on both streams, whatever its exit status.
pub(super) fn all_output(command: &mut Command) -> Result<String> {
    let Output { stdout, stderr, .. } = output(command)?;
    Ok(String::from_utf8_lossy(&[stdout, stderr].concat()).into_owned())
}

fn output(command: &mut Command) -> Result<Output> {
    rankwise_process::output(command).map_err(|error| cannot_run(command, &error))
}

pub(super) fn cannot_run(command: &Command, error: &io::Error) -> Error {
    let program = command.get_program().to_string_lossy().into_owned();
    match error.kind() {
        io::ErrorKind::NotFound => Error::Missing(program),
        _ => Error::Refused(format!("cannot run {program}: {error}")),
    }
}

/// What a successful command has printed.
pub(super) struct Answer {
    pub stdout: String,
    /// The lines of standard error.
    pub messages: Vec<String>,
}

/// Runs `command` and returns its standard output if it succeeds.
pub(super) fn run(command: &mut Command) -> Result<String> {
    run_ignoring(command, &[])
}

/// Works like [`run`], but ignores a failure if each line of stderr contains a `harmless` phrase.
pub(super) fn run_ignoring(command: &mut Command, harmless: &[&str]) -> Result<String> {
    Ok(judge(output(command)?, command, harmless)?.stdout)
}

/// Runs `command` with this text on its standard input.
pub(super) fn ask(command: &mut Command, input: &str) -> Result<Answer> {
    let output = rankwise_process::output_with_input(command, input.as_bytes());
    judge(output.map_err(|error| cannot_run(command, &error))?, command, &[])
}

fn judge(output: Output, command: &Command, harmless: &[&str]) -> Result<Answer> {
    let program = command.get_program().display();
    let stderr = String::from_utf8_lossy(&output.stderr);
    let lines = stderr.lines().map(str::trim).filter(|line| !line.is_empty());
    let messages = lines.map(str::to_owned).collect_vec();
    if !output.status.success() {
        log::debug!("{program} failed: {messages:?}");
        if messages.is_empty() {
            return Err(Error::Refused(format!("{program} failed with {}", output.status)));
        }
        if !messages.iter().all(|line| harmless.iter().any(|phrase| line.contains(phrase))) {
            return Err(Error::Failed(messages));
        }
    }
    Ok(Answer { stdout: String::from_utf8_lossy(&output.stdout).into_owned(), messages })
}

/// Tells whether a variable describes this process's node, GPUs or rank, under any scheduler. A job
/// that is submitted from inside another must not inherit it.
pub(super) fn describes_placement(name: &str) -> bool {
    const PREFIXES: [&str; 5] = ["PMI_", "PMIX_", "OMPI_COMM_", "MPI_LOCAL", "PALS_"];
    const NAMES: [&str; 6] = [
        "CUDA_VISIBLE_DEVICES",
        "ROCR_VISIBLE_DEVICES",
        "HIP_VISIBLE_DEVICES",
        "GPU_DEVICE_ORDINAL",
        "ZE_AFFINITY_MASK",
        "TMPDIR",
    ];
    NAMES.contains(&name) || PREFIXES.iter().any(|prefix| name.starts_with(prefix))
}
