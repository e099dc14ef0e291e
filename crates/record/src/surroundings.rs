//! Finds the runs around the working directory, as git finds its repository.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::error::Error;
use crate::header::header;
use crate::layout::{DEFAULT_FOLDER, HEADER_FILE, is_part_of_record};

/// The places in which a command looks for runs.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct SearchPath {
    /// What a command works on if no run is named: a folder of runs, a run, or a run's header.
    pub default: PathBuf,
    /// The folders in which a name is looked up, the nearest first. There is at least one.
    pub folders: Vec<PathBuf>,
}

impl SearchPath {
    /// Returns `--run-dir` if it was given, and else the places around the working directory.
    pub fn new(run_dir: Option<&Path>) -> Self {
        match (run_dir, std::env::current_dir()) {
            (Some(run_dir), _) => Self::only(run_dir),
            (None, Ok(here)) => Self::around(&here),
            (None, Err(_)) => Self::only(Path::new(DEFAULT_FOLDER)),
        }
    }

    fn only(folder: &Path) -> Self {
        Self { default: folder.to_owned(), folders: vec![folder.to_owned()] }
    }

    fn around(here: &Path) -> Self {
        let mut default = None;
        let mut folders = Vec::new();
        let mut enclosing_runs = Vec::new();
        for directory in here.ancestors() {
            let folder = directory.join(DEFAULT_FOLDER);
            if directory == here && folder.is_dir() {
                folders.push(DEFAULT_FOLDER.into());
            } else if is_own_folder(&folder) && !is_open_to_all(directory) {
                folders.push(folder);
            }
            default = default.or_else(|| folders.first().cloned());
            if has_header(directory) && !is_open_to_all(directory) {
                default.get_or_insert_with(|| run_seen_from(here, directory));
                enclosing_runs.push(directory.to_owned());
            }
            // The runs above a repository are another project's.
            if directory.join(".git").exists() && enclosing_runs.is_empty() {
                break;
            }
        }
        // The outermost run has the others inside it.
        folders.extend(enclosing_runs.pop());
        default.map_or_else(
            || Self::only(Path::new(DEFAULT_FOLDER)),
            |default| Self { default, folders },
        )
    }

    pub fn nearest_folder(&self) -> &Path {
        &self.folders[0]
    }
}

/// Inside a run's own files, exactly that run is meant, and not a later one in the same `--run-dir`.
fn run_seen_from(here: &Path, run: &Path) -> PathBuf {
    let top = here.strip_prefix(run).ok().and_then(|inside| inside.iter().next()?.to_str());
    if top.is_some_and(is_part_of_record) { run.join(HEADER_FILE) } else { run.to_owned() }
}

/// Other tools write a `run.json` too.
fn has_header(directory: &Path) -> bool {
    matches!(header(directory), Ok(_) | Err(Error::TooNew { .. }))
}

/// `resume` runs the commands in a record, so it must not pick up another user's by accident.
fn is_own_folder(folder: &Path) -> bool {
    let user = rustix::process::geteuid().as_raw();
    folder.metadata().is_ok_and(|folder| folder.is_dir() && folder.uid() == user)
}

/// A directory such as /tmp belongs to no project.
fn is_open_to_all(directory: &Path) -> bool {
    const STICKY_AND_WRITABLE_BY_ALL: u32 = 0o1002;
    let mode = directory.metadata().map_or(0, |directory| directory.mode());
    mode & STICKY_AND_WRITABLE_BY_ALL == STICKY_AND_WRITABLE_BY_ALL
}
