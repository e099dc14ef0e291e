//! Links to rankwise that stand in for Slurm's commands on a script's `PATH`.
//!
//! The one for srun puts a supervisor before each task. It also reaches the ranks of mpirun, which
//! starts its daemons with srun. Each shim takes itself off the `PATH` and becomes the real command, so
//! tasks and new jobs get the environment that they would have got without rankwise.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::Command;

use itertools::Itertools;
use memchr::memmem;
use rankwise_jobs::shell;
use rankwise_model::run::Termination;
use rankwise_process::own_program;
use rankwise_supervisor::script::ScriptSpec;
use regex::bytes::regex;
use serde::{Deserialize, Serialize};
use strum::VariantArray;
use tempfile::TempDir;

use super::step_task::{add_supervisor, failed_start};

const SETTINGS_FILE: &str = "rankwise-shims.json";

#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::AsRefStr, strum::EnumString, VariantArray)]
#[strum(serialize_all = "lowercase")]
pub enum Shim {
    Srun,
    /// A job that the script submits must not inherit the shims, which end with this job.
    Sbatch,
    /// Scripts read their own path from the field `Command` of `scontrol show job`.
    Scontrol,
}

#[derive(Serialize, Deserialize)]
struct Settings {
    /// This is `None` if the job is not watched.
    spec: Option<ScriptSpec>,
    job_id: Option<String>,
    /// The path of the wrapper, which Slurm knows, and that of the user's script.
    paths: Option<(PathBuf, PathBuf)>,
    /// The `PATH` as it was before the shims were added.
    original_path: String,
}

/// The folder of a script's shims, which exists until this is dropped.
pub(super) struct ShimFolder {
    _folder: TempDir,
    _handle: File,
}

impl ShimFolder {
    /// Creates the shims, and puts them first on the `PATH` of the script that `command` runs.
    pub(super) fn install(
        spec: Option<ScriptSpec>,
        paths: Option<(PathBuf, PathBuf)>,
        command: &mut Command,
    ) -> io::Result<Option<Self>> {
        let text = fs::read(command.get_program())?;
        let paths = paths.filter(|_| memmem::find(&text, b"Command").is_some());
        let is_needed = |shim: &&Shim| match shim {
            Shim::Srun => spec.is_some(),
            Shim::Sbatch => spec.is_some() || paths.is_some(),
            Shim::Scontrol => paths.is_some(),
        };
        let shims = Shim::VARIANTS.iter().filter(is_needed).map(Shim::as_ref);
        let shims = shims.filter(|name| shell::is_on_path(name)).collect_vec();
        let given_path = command.get_envs().find(|(name, _)| *name == "PATH").and_then(|it| it.1);
        let path = given_path.map(OsStr::to_owned).or(std::env::var_os("PATH")).unwrap_or_default();
        if shims.is_empty() || looks_for_slurms_folder(&text) {
            return Ok(None);
        }

        // The folder is not in the record or in $TMPDIR, since the script must survive their removal.
        let folder = tempfile::Builder::new().prefix(".rankwise-").tempdir_in("/tmp")?;
        for name in shims {
            std::os::unix::fs::symlink(own_program(), folder.path().join(name))?;
        }
        let job_id = std::env::var("SLURM_JOB_ID").ok();
        let original_path = path.to_string_lossy().into_owned();
        let settings = Settings { spec, job_id, paths, original_path };
        fs::write(folder.path().join(SETTINGS_FILE), serde_json::to_vec(&settings)?)?;

        // The PATH can reach other nodes, where another user could make a folder of the same name in
        // /tmp. Nobody can make one under /proc.
        let handle = File::open(folder.path())?;
        let mut new_path =
            OsString::from(format!("/proc/{}/fd/{}:", std::process::id(), handle.as_raw_fd()));
        new_path.push(path);
        command.env("PATH", new_path);
        Ok(Some(Self { _folder: folder, _handle: handle }))
    }
}

impl Shim {
    /// Returns the shim under whose name this process was started, if any.
    pub fn of_this_process() -> Option<Self> {
        Path::new(&std::env::args_os().next()?).file_name()?.to_str()?.parse().ok()
    }

    /// Becomes the real command. If that cannot be, it returns how this process is to exit.
    pub fn run(self) -> Termination {
        let mut argv = std::env::args_os();
        let name = PathBuf::from(argv.next().unwrap_or_default());
        let mut arguments = argv.collect_vec();

        let path = std::env::var_os("PATH").unwrap_or_default();
        let folders = std::env::split_paths(&path).collect_vec();
        let is_ours = |folder: &Path| folder.starts_with("/proc") && Settings::of(folder).is_some();
        let position = folders.iter().position(|folder| is_ours(folder));
        let own_folder = position.map(|at| folders[at].as_path()).or(name.parent());
        let settings = own_folder.and_then(Settings::of);
        let later = position.map_or(&[][..], |at| &folders[at + 1..]).iter().cloned();
        let original = settings.iter().flat_map(|it| std::env::split_paths(&it.original_path));
        let candidates = later.chain(original).filter(|folder| !is_ours(folder));
        let mut files = candidates.map(|folder| folder.join(self.as_ref()));
        let Some(program) = files.find(|file| file.is_file()) else {
            return failed_start(&name, &io::ErrorKind::NotFound.into());
        };

        let mut command = Command::new(&program);
        command.arg0(&name);
        if let Ok(path) = std::env::join_paths(folders.iter().filter(|folder| !is_ours(folder))) {
            command.env("PATH", path);
        }
        // The shell puts the path of each command into this variable.
        if std::env::var_os("_").is_some_and(|it| Path::new(&it).parent() == own_folder) {
            command.env("_", &program);
        }
        let settings = settings.filter(|it| it.job_id == std::env::var("SLURM_JOB_ID").ok());
        match (self, settings) {
            (Self::Srun, Some(Settings { spec: Some(spec), .. })) => {
                add_supervisor(spec, &mut arguments);
            }
            (Self::Scontrol, Some(Settings { paths: Some((wrapper, script)), .. }))
                if arguments.iter().any(|it| it.as_bytes().starts_with(b"job")) =>
            {
                return print_with_own_path(command.args(arguments), &wrapper, &script)
                    .unwrap_or_else(|error| failed_start(&program, &error));
            }
            _ => {}
        }
        failed_start(&program, &rankwise_process::exec(command.args(arguments)))
    }
}

impl Settings {
    fn of(folder: &Path) -> Option<Self> {
        serde_json::from_slice(&fs::read(folder.join(SETTINGS_FILE)).ok()?).ok()
    }
}

/// Returns whether a script takes the path of one of Slurm's commands, as it does to find `libpmi`.
/// A shim would lead it astray.
fn looks_for_slurms_folder(script: &[u8]) -> bool {
    regex!(r"[(`]\s*(which|command -v|type -[pP])\s+(srun|sbatch|scontrol)\b").is_match(script)
}

/// Runs scontrol, and prints its answer with the script's path in place of the wrapper's.
fn print_with_own_path(
    scontrol: &mut Command,
    wrapper: &Path,
    script: &Path,
) -> io::Result<Termination> {
    let output = rankwise_process::output(scontrol)?;
    let answer = String::from_utf8_lossy(&output.stdout);
    let answer = answer.replace(&*wrapper.to_string_lossy(), &script.to_string_lossy());
    // A reader such as `head` may have left.
    let _ = io::stdout().write_all(answer.as_bytes());
    let _ = io::stderr().write_all(&output.stderr);
    let status = output.status;
    Ok(Termination { status: status.code(), signal: status.signal(), ..Termination::exited(0) })
}
