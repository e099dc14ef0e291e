//! Loads a job's environment, and starts commands in it.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::Command;

use itertools::Itertools;
use rankwise_model::env::Env;
use rankwise_model::finding::{Code, Entity, Finding, Severity};
use rankwise_process::{output, output_unless, own_program};

use super::dump::{Dump, ENVIRONMENT_COMMAND, ProcessSettings};
use super::script::load_script;
use super::transcript::Transcript;
use crate::{Job, TaskDirs, shell};

/// The variables, resource limits and umask that a shell would hand to a command.
#[derive(Default)]
pub struct ShellEnv {
    variables: BTreeMap<OsString, OsString>,
    /// The limits and the umask, or `None` if they are this process's.
    settings: Option<ProcessSettings>,
    transcript: Transcript,
}

/// A `source` file or a module could not be loaded.
#[derive(Debug, Clone)]
pub struct LoadError {
    pub reason: String,
    /// The shell's output. It can quote a line with a token, so only the user may see it.
    pub shell_output: Vec<u8>,
}

impl ShellEnv {
    /// Returns this process's own environment.
    pub fn current() -> Self {
        Self { variables: std::env::vars_os().collect(), ..Self::default() }
    }

    /// Runs the job's `source` files and loads `modules`, on top of this process's environment.
    pub fn load(
        job: &Job,
        dirs: &TaskDirs,
        modules: &[String],
        is_cancelled: &dyn Fn() -> bool,
    ) -> Result<Self, LoadError> {
        if job.source.is_empty() && modules.is_empty() {
            return Ok(Self::current());
        }
        log::debug!("loading the files {:?} and the modules {modules:?}", job.source);
        let copy_of = |file| dirs.snapshot.as_ref()?.copy_of(file);
        let files = job.source.iter().map(|file| copy_of(file).unwrap_or_else(|| file.clone()));
        let here = dirs.place_of(&job.here);
        let script =
            load_script(&files.collect::<Vec<_>>(), modules, &[own_program(), ENVIRONMENT_COMMAND]);
        let mut bash = Command::new("bash");
        bash.args(["-c", &script]).current_dir(&here);
        let output = output_unless(&mut bash, is_cancelled).map_err(|error| LoadError {
            reason: format!("cannot run bash in {}: {error}", here.display()),
            shell_output: Vec::new(),
        })?;
        let mut transcript =
            Transcript::parse(&output.stderr, |file, line| read_line(&here.join(file), line));
        let (stdout, dump) = Dump::split_off(&output.stdout);
        if dump.is_none() || !transcript.failed_commands.is_empty() {
            transcript.text = [stdout, &transcript.text].concat();
        }
        // Without a command or file that was not found, the task would run in the wrong environment.
        let not_found = transcript.failed_commands.iter().find(|command| command.is_not_found());
        let reason = match (not_found, dump, &transcript.failed_step) {
            (Some(command), ..) => command.to_string(),
            (None, None, Some(step)) => step.to_string(),
            (None, None, None) => "one of the job's source files exited the shell".to_owned(),
            (None, Some(Dump { variables, settings }), _) => {
                let variables = variables.into_iter().collect();
                return Ok(Self { variables, settings: Some(settings), transcript });
            }
        };
        Err(LoadError { reason, shell_output: transcript.text })
    }

    /// Returns the shell's messages and the finding about them, in whole lines. They can quote a line
    /// with a token, so only the user may see them.
    pub fn messages(&self) -> Vec<u8> {
        let mut lines = self.transcript.text.clone();
        if lines.last().is_some_and(|&byte| byte != b'\n') {
            lines.push(b'\n');
        }
        if let Some(finding) = self.failure_finding() {
            lines.extend(format!("{finding}\n").bytes());
        }
        lines
    }

    /// Returns a finding if a command in a `source` file has failed and the shell has gone on.
    pub fn failure_finding(&self) -> Option<Finding> {
        let (first, others) = self.transcript.failed_commands.split_first()?;
        let mut message = first.to_string();
        if !others.is_empty() {
            let locations = others.iter().take(3).map(|command| command.location()).join(", ");
            message += &format!(", and other commands failed at {locations}");
        }
        let advice = "The shell's messages are at the start of the task's log. If the failure is \
                      harmless, put || true after the command.";
        let subject = Entity::Key("source".to_owned());
        Some(Finding::new(Severity::Warning, Code::SourceFailed, subject, message, advice))
    }

    pub fn to_env(&self) -> Env {
        let pairs = self.variables.iter();
        pairs.map(|(name, value)| (name.to_string_lossy(), value.to_string_lossy())).collect()
    }

    pub fn get(&self, name: &str) -> Option<&OsStr> {
        self.variables.get(OsStr::new(name)).map(OsString::as_os_str)
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.variables.keys().filter_map(|name| name.to_str())
    }

    /// Looks for a program on this environment's `PATH`.
    pub fn find(&self, program: &str) -> Option<PathBuf> {
        shell::find_on(self.get("PATH"), program)
    }

    /// Returns what a command prints on both streams, or an empty string if it cannot be run.
    pub fn output_of(&self, argv: &[&str]) -> String {
        let Ok(output) = output(&mut self.command(argv)) else { return String::new() };
        String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned()
    }

    /// Prepares a command that runs in this environment.
    pub fn command(&self, argv: &[impl AsRef<OsStr>]) -> Command {
        let mut command = Command::new(&argv[0]);
        command.args(&argv[1..]).env_clear().envs(&self.variables);
        if let Some(settings) = self.settings {
            settings.apply_to(&mut command);
        }
        command
    }
}

fn read_line(file: &Path, number: u32) -> Option<String> {
    // `source <(...)` names a pipe, which must not be read.
    if !file.is_file() {
        return None;
    }
    let text = std::fs::read_to_string(file).ok()?;
    text.lines().nth(number.checked_sub(1)? as usize).map(str::to_owned)
}
