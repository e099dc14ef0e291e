//! What a shell would hand to the command after the job's `source` and `modules`.
//!
//! bash runs once for all tasks that load the same, since conda and Lmod can take seconds.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use itertools::Itertools;
use rankwise_jobs::loading::{self, Transcript};
use rankwise_jobs::{Job, shell};
use rankwise_model::env::Env;
use rankwise_model::finding::{Code, Finding, Severity};
use rankwise_process::own_program;
use rustix::fs::{MemfdFlags, Mode, memfd_create};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit, umask};
use serde::{Deserialize, Serialize};

use crate::batch::attempt::ranks::wait_unless;

/// The subcommand under which the binary must call [`tell_environment`].
pub const ENVIRONMENT_COMMAND: &str = "job-environment";

/// Those that job scripts set with `ulimit`.
const LIMITS: [Resource; 9] = [
    Resource::Stack,
    Resource::Memlock,
    Resource::Nofile,
    Resource::Nproc,
    Resource::Core,
    Resource::As,
    Resource::Data,
    Resource::Fsize,
    Resource::Cpu,
];

/// On bash's standard output, this byte stands between what the files print and the environment.
const SEPARATOR: u8 = 0;

#[derive(Serialize, Deserialize)]
struct Told {
    variables: Vec<(OsString, OsString)>,
    settings: Settings,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Settings {
    limits: [(Option<u64>, Option<u64>); LIMITS.len()],
    umask: u32,
}

pub struct Environment {
    variables: BTreeMap<OsString, OsString>,
    /// `None` where they are this process's.
    settings: Option<Settings>,
    /// What the shell printed on standard error, and after a failure on standard output too.
    transcript: Transcript,
}

/// A file of `source` or a module has failed.
#[derive(Debug, Clone)]
pub(crate) struct Unloadable {
    pub reason: String,
    /// What the shell printed. It can quote a line with a token, so only the user may see it.
    pub said: Vec<u8>,
}

/// Writes this process's environment to standard output.
pub fn tell_environment() -> io::Result<()> {
    let limits = LIMITS.map(getrlimit).map(|limit| (limit.current, limit.maximum));
    let settings = Settings { limits, umask: umask(Mode::empty()).bits() };
    let mut answer = vec![SEPARATOR];
    serde_json::to_writer(
        &mut answer,
        &Told { variables: std::env::vars_os().collect(), settings },
    )?;
    // The answer goes out in one write, since a daemon that a `source` file has started may print too.
    File::from(io::stdout().as_fd().try_clone_to_owned()?).write_all(&answer)
}

impl Environment {
    pub fn own() -> Self {
        Self {
            variables: std::env::vars_os().collect(),
            settings: None,
            transcript: Transcript::default(),
        }
    }

    pub(crate) fn load(
        job: &Job,
        modules: &[String],
        gives_up: &dyn Fn() -> bool,
    ) -> Result<Self, Unloadable> {
        if job.source.is_empty() && modules.is_empty() {
            return Ok(Self::own());
        }
        let script = loading::script(&job.source, modules, &[own_program(), ENVIRONMENT_COMMAND]);
        let [stdout, stderr] =
            run_bash(&script, &job.here, gives_up).map_err(|error| Unloadable {
                reason: format!("bash, in {}: {error}", job.here.display()),
                said: Vec::new(),
            })?;
        let mut transcript = Transcript::read(&stderr, |file, number| {
            // `source <(...)` names a pipe.
            let path = Some(job.here.join(file)).filter(|path| path.is_file())?;
            let text = std::fs::read_to_string(path).ok()?;
            text.lines().nth(number.checked_sub(1)? as usize).map(str::to_owned)
        });
        let separator = stdout.iter().rposition(|&byte| byte == SEPARATOR);
        let (printed, answer) = stdout.split_at(separator.unwrap_or(stdout.len()));
        let mut answer = serde_json::Deserializer::from_slice(answer.get(1..).unwrap_or_default());
        let told = Told::deserialize(&mut answer);
        if told.is_err() || !transcript.failures.is_empty() {
            transcript.text = [printed, &transcript.text].concat();
        }
        let reason = match (transcript.first_not_found(), told) {
            (Some(failure), _) => failure.to_string(),
            (None, Err(_)) => {
                transcript.failed_step().unwrap_or("a file in source exits the shell".to_owned())
            }
            (None, Ok(Told { variables, settings })) => {
                let variables = variables.into_iter().collect();
                return Ok(Self { variables, settings: Some(settings), transcript });
            }
        };
        Err(Unloadable { reason, said: transcript.text })
    }

    /// Returns the shell's messages and the finding about them, in whole lines. They can quote a line
    /// with a token, so only the user may see them.
    pub(crate) fn messages(&self) -> Vec<u8> {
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
    pub(crate) fn failure_finding(&self) -> Option<Finding> {
        let (first, others) = self.transcript.failures.split_first()?;
        let message = match others.iter().map(|failure| failure.location()).take(3).join(", ") {
            others if others.is_empty() => first.to_string(),
            others => format!("{first}, and others failed at {others}"),
        };
        let advice = "The log starts with what the shell printed. If the failure is harmless, put || true after the command.";
        Some(Finding::new(Severity::Warning, Code::SourceFailed, "source", message, advice))
    }

    pub fn variables(&self) -> Env {
        self.variables
            .iter()
            .map(|(name, value)| (name.to_string_lossy(), value.to_string_lossy()))
            .collect()
    }

    pub fn get(&self, name: &str) -> Option<&OsStr> {
        self.variables.get(OsStr::new(name)).map(OsString::as_os_str)
    }

    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        self.variables.keys().filter_map(|name| name.to_str())
    }

    /// The program of that name on the path.
    pub fn find(&self, program: &str) -> Option<PathBuf> {
        shell::find_on(self.get("PATH"), program)
    }

    /// On either stream; nothing if it cannot be run.
    pub fn printed(&self, words: &[&str]) -> String {
        let output = self.command(words).stdin(Stdio::null()).output();
        output
            .map(|said| String::from_utf8_lossy(&[said.stdout, said.stderr].concat()).into_owned())
            .unwrap_or_default()
    }

    pub fn command(&self, words: &[impl AsRef<OsStr>]) -> Command {
        let mut command = Command::new(&words[0]);
        command.args(&words[1..]).env_clear().envs(&self.variables);
        if let Some(Settings { limits, umask: mask }) = self.settings {
            // SAFETY: these system calls are safe between fork and exec.
            unsafe {
                command.pre_exec(move || {
                    umask(Mode::from_raw_mode(mask));
                    let mut pairs = LIMITS.into_iter().zip(limits);
                    Ok(pairs.try_for_each(|(kind, (current, maximum))| {
                        setrlimit(kind, Rlimit { current, maximum })
                    })?)
                })
            };
        }
        command
    }
}

/// Returns bash's standard output and standard error. They go into files, since a daemon that bash
/// starts would keep a pipe open.
fn run_bash(script: &str, folder: &Path, gives_up: &dyn Fn() -> bool) -> io::Result<[Vec<u8>; 2]> {
    let file = || io::Result::Ok(File::from(memfd_create("rankwise", MemfdFlags::CLOEXEC)?));
    let (answer, said) = (file()?, file()?);
    let mut bash = Command::new("bash");
    bash.args(["-c", script]).current_dir(folder).stdin(Stdio::null());
    wait_unless(bash.stdout(answer.try_clone()?).stderr(said.try_clone()?).spawn()?, gives_up)?;
    let content = |mut file: File| {
        let mut bytes = Vec::new();
        file.rewind().and_then(|()| file.read_to_end(&mut bytes)).map(|_| bytes)
    };
    Ok([content(answer)?, content(said)?])
}
