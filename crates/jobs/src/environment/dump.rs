//! How the environment gets out of bash: rankwise runs inside it, and prints what it has inherited.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::process::Command;

use rustix::fs::Mode;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit, umask};
use serde::{Deserialize, Serialize};

/// The subcommand under which the binary must call [`print_environment`].
pub const ENVIRONMENT_COMMAND: &str = "job-environment";

/// The limits that job scripts set with `ulimit`.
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

/// On bash's standard output, this byte stands between what the files print and the dump.
const SEPARATOR: u8 = 0;

#[derive(Serialize, Deserialize)]
pub(super) struct Dump {
    pub variables: Vec<(OsString, OsString)>,
    pub settings: ProcessSettings,
}

/// The settings that a process inherits from its shell besides the variables.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct ProcessSettings {
    /// The soft and the hard value of each of [`LIMITS`].
    limits: [(Option<u64>, Option<u64>); LIMITS.len()],
    umask: u32,
}

/// Writes this process's environment to standard output.
pub fn print_environment() -> io::Result<()> {
    let limits = LIMITS.map(getrlimit).map(|limit| (limit.current, limit.maximum));
    let settings = ProcessSettings { limits, umask: umask(Mode::empty()).bits() };
    let mut bytes = vec![SEPARATOR];
    serde_json::to_writer(
        &mut bytes,
        &Dump { variables: std::env::vars_os().collect(), settings },
    )?;
    // The dump goes out in one write, since a daemon that a `source` file has started may print too.
    File::from(io::stdout().as_fd().try_clone_to_owned()?).write_all(&bytes)
}

impl Dump {
    /// Splits bash's standard output into what the files have printed, and the dump if there is one.
    pub(super) fn split_off(stdout: &[u8]) -> (&[u8], Option<Self>) {
        let Some(at) = stdout.iter().rposition(|&byte| byte == SEPARATOR) else {
            return (stdout, None);
        };
        let mut json = serde_json::Deserializer::from_slice(&stdout[at + 1..]);
        (&stdout[..at], Self::deserialize(&mut json).ok())
    }
}

impl ProcessSettings {
    pub(super) fn apply_to(self, command: &mut Command) {
        let apply = move || {
            umask(Mode::from_raw_mode(self.umask));
            for (resource, (current, maximum)) in LIMITS.into_iter().zip(self.limits) {
                setrlimit(resource, Rlimit { current, maximum })?;
            }
            Ok(())
        };
        // SAFETY: `apply` makes only system calls that are safe between fork and exec.
        unsafe { command.pre_exec(apply) };
    }
}
