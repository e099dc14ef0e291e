//! Finds the run that a user means.
//!
//! A directory that was given as `--run-dir` more than once is its first run, and has the later
//! ones inside it. Like any directory of runs it stands for its latest. The path of a run's
//! `run.json` names exactly that run.

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use serde::Deserialize;

use crate::error::Error;
use crate::header::is_run;
use crate::layout::{DEFAULT_FOLDER, FORMAT, HEADER_FILE, is_part_of_record};
use crate::lines::names_in;

/// Says whether the run in a directory is of the kind that a command works on.
pub type RunFilter = fn(&Path) -> bool;

/// The run that a name stands for.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct FoundRun {
    pub directory: PathBuf,
    /// If the named directory is itself an earlier run, this path names exactly that run.
    pub first: Option<PathBuf>,
}

/// Finds the run that `path` stands for. A latest run that cannot be read is never passed over for
/// an older one, so that opening it gives the error.
pub fn find_run(path: &Path, is_wanted: RunFilter) -> Result<Option<FoundRun>, Error> {
    if path.file_name() == Some(OsStr::new(HEADER_FILE)) && path.is_file() {
        let parent = path.parent().filter(|parent| !parent.as_os_str().is_empty());
        let directory = parent.unwrap_or(Path::new(".")).to_owned();
        return Ok(with_start_time(directory, is_wanted)
            .map(|(_, directory)| FoundRun { directory, first: None }));
    }
    Ok(latest_run_in(path, is_wanted)?.map(|directory| {
        let is_reused = directory != path && is_run(path) && is_wanted(path);
        FoundRun { directory, first: is_reused.then(|| path.join(HEADER_FILE)) }
    }))
}

/// Returns the run in `folder` that was started last.
pub fn latest_run_in(folder: &Path, is_wanted: RunFilter) -> Result<Option<PathBuf>, Error> {
    Ok(runs_in(folder, is_wanted)?.into_iter().next())
}

/// Returns the runs in `folder`, which may itself be one, with the latest first.
pub fn runs_in(folder: &Path, is_wanted: RunFilter) -> Result<Vec<PathBuf>, Error> {
    if !folder.is_dir() {
        return Ok(Vec::new());
    }
    let mut runs = runs_directly_in(folder)?;
    // A run under `folder` may have been used as a `--run-dir` again. One that cannot be listed is
    // another user's.
    let mut parents = runs.clone();
    if folder.ends_with(DEFAULT_FOLDER) {
        // The first run of such a directory may have been deleted.
        parents = names_in(folder)?.iter().map(|name| folder.join(name)).collect();
    }
    let later = parents.iter().flat_map(|run| runs_directly_in(run).unwrap_or_default());
    runs.extend(later.collect::<Vec<_>>());
    if is_run(folder) {
        runs.push(folder.to_owned());
    }
    let mut runs: Vec<_> =
        runs.into_iter().filter_map(|run| with_start_time(run, is_wanted)).collect();
    runs.sort_unstable();
    Ok(runs.into_iter().rev().map(|(_, run)| run).collect())
}

/// Returns a name for exactly the run in `directory`, whatever other runs are inside it.
pub fn exact_name(directory: &Path) -> PathBuf {
    if runs_directly_in(directory).is_ok_and(|later| later.is_empty()) {
        directory.to_owned()
    } else {
        directory.join(HEADER_FILE)
    }
}

/// Checks for one of a run's own folders, which `DIR/*` lists beside the later runs in `DIR`.
pub fn is_inside_record(path: &Path) -> bool {
    let name = path.file_name().and_then(OsStr::to_str);
    name.is_some_and(is_part_of_record) && path.is_dir() && path.parent().is_some_and(is_run)
}

fn runs_directly_in(folder: &Path) -> Result<Vec<PathBuf>, Error> {
    // Each look at a path is a request to the file server, so a run's own files are skipped.
    let mut names = names_in(folder)?;
    if names.iter().any(|name| name == HEADER_FILE) {
        names.retain(|name| !is_part_of_record(name));
    }
    Ok(names.iter().map(|name| folder.join(name)).filter(|path| is_run(path)).collect())
}

/// Pairs a run with the time of its start, or returns `None` if it is not wanted.
fn with_start_time(run: PathBuf, is_wanted: RunFilter) -> Option<(Timestamp, PathBuf)> {
    #[derive(Deserialize)]
    struct Format {
        format: u32,
    }
    #[derive(Deserialize)]
    struct Start {
        started: Timestamp,
    }

    let file = run.join(HEADER_FILE);
    let text = fs::read(&file).unwrap_or_default();
    // What kind of run a later format holds cannot be told from its files.
    let is_newer = serde_json::from_slice(&text).is_ok_and(|Format { format }| format > FORMAT);
    if !is_newer && !is_wanted(&run) {
        return None;
    }
    let started = match serde_json::from_slice(&text) {
        Ok(Start { started }) => started,
        // The header is written once, when the run starts.
        Err(_) => Timestamp::try_from(file.metadata().ok()?.modified().ok()?).ok()?,
    };
    Some((started, run))
}
