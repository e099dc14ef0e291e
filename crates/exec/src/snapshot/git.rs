//! Asks git for a project's files, and makes a snapshot a working tree of the same repository.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rankwise_jobs::environment::ShellEnv;
use rankwise_process::output_within;

use crate::batch::code_version::{PATHS_AT_ONCE, Repository, git_command, path_of, records};
use crate::error::{Error, Result, at_path};

const TIMEOUT: Duration = Duration::from_secs(120);

pub(super) fn tracked_files(root: &Path) -> Result<Vec<PathBuf>> {
    list(root, &["--cached"])
}

/// Returns the files that are neither tracked nor ignored.
pub(super) fn untracked_files(root: &Path) -> Result<Vec<PathBuf>> {
    list(root, &["--others", "--exclude-standard"])
}

fn list(root: &Path, options: &[&str]) -> Result<Vec<PathBuf>> {
    let listing = run(root, &[&["ls-files", "-z"], options].concat(), &[])?;
    Ok(records(&listing).map(|path| root.join(path_of(path)).components().collect()).collect())
}

/// Gives `copy` its own `HEAD` and index, and the repository's objects and settings, as `git
/// worktree` would. The repository itself is not written to. The `linked` files are tracked but
/// have no copy, which git is told to overlook.
pub(super) fn make_working_tree(root: &Path, copy: &Path, linked: &[&Path]) -> Result<()> {
    let Some(repository) = Repository::around(root) else { return Ok(()) };
    // A new repository has no commit yet.
    let Ok(commit) = run(root, &["rev-parse", "--verify", "HEAD"], &[]) else { return Ok(()) };
    let git_dir = copy.join(".git");
    let write = || {
        fs::create_dir(&git_dir)?;
        fs::write(git_dir.join("HEAD"), commit)?;
        fs::write(git_dir.join("commondir"), repository.common_dir.as_os_str().as_bytes())?;
        for entry in fs::read_dir(&repository.git_dir)? {
            let name = entry?.file_name();
            if name == "index" || name.as_bytes().starts_with(b"sharedindex.") {
                fs::copy(repository.git_dir.join(&name), git_dir.join(&name))?;
            }
        }
        Ok::<_, std::io::Error>(())
    };
    write().map_err(at_path(&git_dir))?;
    // Both steps only save work later, and they fail in the middle of a merge.
    for paths in linked.chunks(PATHS_AT_ONCE) {
        let _ = run(copy, &["update-index", "--skip-worktree", "--"], paths);
    }
    let _ = run(copy, &["update-index", "-q", "--ignore-submodules", "--refresh"], &[]);
    Ok(())
}

fn run(root: &Path, arguments: &[&str], paths: &[&Path]) -> Result<Vec<u8>> {
    let mut git = git_command(&ShellEnv::current(), root);
    let failure = |why: &str| {
        Error::Failed(format!(
            "the snapshot needs git to tell code from data, but git failed in {}: {why}. Mend that, \
             or set snapshot = false",
            root.display()
        ))
    };
    let output = output_within(git.args(arguments).args(paths), TIMEOUT)
        .map_err(|error| failure(&error.to_string()))?;
    if !output.status.success() {
        return Err(failure(String::from_utf8_lossy(&output.stderr).lines().next().unwrap_or("")));
    }
    Ok(output.stdout)
}
