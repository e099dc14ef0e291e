//! The debug log that `RANKWISE_LOG=debug` turns on: one file for each process, in the run directory.
//!
//! A process learns its run directory only after it has started, so its first lines wait in memory.
//! A process that never has a run directory prints them on standard error when it exits.

use std::ffi::OsStr;
use std::fs::{DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use jiff::Timestamp;
use log::{LevelFilter, Log, Metadata, Record};
use rankwise_linux::host_name;

pub const LEVEL_VARIABLE: &str = "RANKWISE_LOG";
/// Tells a helper the run directory of its parent.
const DIRECTORY_VARIABLE: &str = "RANKWISE_LOG_RUN";
/// The folder of the logs, in the run directory.
pub const FOLDER: &str = "debug";

/// Returns whether a file in that folder is named like a log: `HOST-PID-COMMAND.log`.
pub fn is_log_name(name: &str) -> bool {
    let parts: Vec<_> = name.strip_suffix(".log").unwrap_or_default().split('-').collect();
    matches!(&parts[..], [_, between @ .., _] if between.iter().any(|it| it.parse::<u32>().is_ok()))
}

static LOGGER: OnceLock<Logger> = OnceLock::new();

/// Hides the secrets in a line.
pub type Mask = Box<dyn Fn(&str) -> String + Send + Sync>;

struct Logger {
    subcommand: String,
    mask: Mask,
    destination: Mutex<Destination>,
}

enum Destination {
    Memory(Vec<u8>),
    File { file: File, run_directory: PathBuf },
}

/// Turns the log on if the environment asks for it. The error says what is wrong with the variable.
pub fn start(mask: impl FnOnce() -> Mask) -> Result<(), String> {
    let Some(text) = std::env::var_os(LEVEL_VARIABLE).filter(|text| !text.is_empty()) else {
        return Ok(());
    };
    let text = text.to_string_lossy();
    let level: LevelFilter = text.trim().parse().map_err(|_| {
        format!(
            "{LEVEL_VARIABLE} is '{text}', so no debug log is written. Set {LEVEL_VARIABLE}=debug."
        )
    })?;
    if level < LevelFilter::Debug {
        return Ok(());
    }
    let subcommand = std::env::args_os().nth(1).unwrap_or_default().to_string_lossy().into_owned();
    let destination = Mutex::new(Destination::Memory(Vec::new()));
    let logger =
        LOGGER.get_or_init(|| Logger { subcommand: subcommand.clone(), mask: mask(), destination });
    if log::set_logger(logger).is_ok() {
        log::set_max_level(level);
    }
    let parent = std::os::unix::process::parent_id();
    log::debug!("rankwise {} {subcommand}, started by {parent}", env!("CARGO_PKG_VERSION"));
    if let Some(run_directory) = std::env::var_os(DIRECTORY_VARIABLE) {
        write_into(run_directory.as_ref());
    }
    Ok(())
}

/// Moves the log into `run_directory`, unless it has a file already. If the file cannot be created,
/// the log goes to standard error.
pub fn write_into(run_directory: &Path) {
    let Some(logger) = LOGGER.get() else { return };
    let mut destination = logger.destination();
    let Destination::Memory(lines) = &*destination else { return };
    let open = || {
        let run_directory = std::path::absolute(run_directory)?;
        let folder = run_directory.join(FOLDER);
        // The log is masked, but what a driver prints into it is not.
        DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
        let name = format!("{}-{}-{}.log", host_name(), std::process::id(), logger.subcommand);
        let path = folder.join(name.replace('/', "_"));
        let mut file = File::options().create(true).append(true).mode(0o600).open(path)?;
        file.write_all(lines)?;
        io::Result::Ok(Destination::File { file, run_directory })
    };
    if let Ok(opened) = open() {
        *destination = opened;
    }
}

pub(crate) fn pass_directory_to(helper: &mut Command) {
    if let Some(logger) = LOGGER.get()
        && let Destination::File { run_directory, .. } = &*logger.destination()
    {
        helper.env(DIRECTORY_VARIABLE, run_directory);
    }
}

/// Returns where a helper's standard error goes: nowhere, unless the log is on.
pub(crate) fn helper_stderr() -> Stdio {
    let Some(logger) = LOGGER.get() else { return Stdio::null() };
    match &*logger.destination() {
        Destination::File { file, .. } => file.try_clone().map_or(Stdio::null(), Stdio::from),
        Destination::Memory(_) => Stdio::inherit(),
    }
}

/// Returns a command for the log. It may be the user's, with a secret that no mask knows, so only
/// the program and the names of its long options are given. The record has the ranks' whole command.
pub(crate) fn describe(command: &Command) -> String {
    let mut line = command.get_program().to_string_lossy().into_owned();
    for argument in command.get_args().map(OsStr::to_string_lossy) {
        if argument == "--" {
            break;
        }
        if argument.starts_with("--") {
            line.push(' ');
            line.extend(argument.split(['=', ' ']).next());
        }
    }
    line
}

impl Logger {
    fn destination(&self) -> MutexGuard<'_, Destination> {
        self.destination.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Log for Logger {
    fn enabled(&self, metadata: &Metadata) -> bool {
        metadata.target().starts_with("rankwise")
    }

    fn log(&self, record: &Record) {
        if !self.enabled(record.metadata()) {
            return;
        }
        let message = (self.mask)(&record.args().to_string()).replace(char::is_control, " ");
        let pid = std::process::id();
        let line = format!("{:.3} [{pid}] {}: {message}\n", Timestamp::now(), record.target());
        match &mut *self.destination() {
            Destination::Memory(lines) => lines.extend(line.bytes()),
            // A full disk must not stop a job for the sake of its log.
            Destination::File { file, .. } => _ = file.write_all(line.as_bytes()),
        }
    }

    fn flush(&self) {
        if let Destination::Memory(lines) = &mut *self.destination() {
            let _ = io::stderr().write_all(&std::mem::take(lines));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn neither_a_variable_nor_the_value_of_an_argument_is_logged() {
        let mut command = Command::new("app");
        command.env("KEY", "secret").args(["secret", "-psecret", "--key=secret", "--", "--secret"]);
        assert_eq!(describe(&command), "app --key");
    }
}
