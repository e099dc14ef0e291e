//! Removes the storage benchmark's private folder when its worker could not.
//!
//! It is a process of its own, so it outlives a `kill -9` of rankwise, and a file system that hangs
//! holds up nothing else.

use std::io::{self, PipeWriter};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::Duration;

use rankwise_model::finding::{Code, Entity, Finding, Severity};
use rankwise_process::{Child, OnDrop};

/// Waits for the end of its input. A worker that is still dying can spoil the first try.
const SCRIPT: &str = r#"trap '' HUP INT TERM; read -r _
command -p rm -rf -- "$1" || { command -p sleep 2; command -p rm -rf -- "$1"; }"#;
const TIMEOUT: Duration = Duration::from_secs(10);

pub(super) struct Janitor {
    folder: PathBuf,
    process: Child,
    /// The folder is removed when this closes, as it does when this process dies.
    lifeline: PipeWriter,
}

impl Janitor {
    pub(super) fn start(folder: PathBuf) -> io::Result<Self> {
        let (input, lifeline) = io::pipe()?;
        let mut command = Command::new("/bin/sh");
        command.args(["-c", SCRIPT, "sh"]).arg(&folder).env_clear().process_group(0);
        command.stdin(input).stdout(Stdio::null()).stderr(Stdio::null());
        Ok(Self { folder, process: Child::spawn(&mut command, OnDrop::LeaveRunning)?, lifeline })
    }

    /// Has the folder removed, and returns a warning if the file system is too slow to wait for.
    pub(super) fn finish(mut self) -> Option<Finding> {
        drop(self.lifeline);
        matches!(self.process.wait_timeout(TIMEOUT), Ok(None)).then(|| {
            Finding::new(
                Severity::Warning,
                Code::UnreachableFileSystem,
                Entity::File { path: self.folder.display().to_string(), line: None },
                format!("the test's folder could not be removed within {} s", TIMEOUT.as_secs()),
                "Its removal goes on in the background. If the folder stays, remove it yourself.",
            )
        })
    }
}
