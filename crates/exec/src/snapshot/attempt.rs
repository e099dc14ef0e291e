//! Prepares an attempt to run in its job's snapshot.

use std::collections::HashMap;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use rankwise_jobs::{SnapshotPaths, shell};
use rankwise_model::env::Env;

use super::editable;
use super::inventory::{is_code, is_of_runs};
use super::plan::is_left_out;
use crate::error::{Error, Result};
use crate::job_run::JobRun;

const PYTHON_PATH: &str = "PYTHONPATH";
const SEARCH_PATHS: [&str; 3] = ["PATH", "LD_LIBRARY_PATH", PYTHON_PATH];

pub(super) fn check_exists(paths: &SnapshotPaths) -> Result<()> {
    if paths.folder.is_dir() {
        return Ok(());
    }
    Err(Error::Failed(format!(
        "the snapshot {} is gone, so the code as it was at submission cannot run. Submit the job \
         again",
        paths.folder.display()
    )))
}

/// Checks the snapshot, and links to the data that has appeared in the project since it was taken,
/// as it does when an earlier job of a pipeline ends.
pub(crate) fn enter(run: &JobRun, paths: &SnapshotPaths) -> Result<()> {
    check_exists(paths)?;
    let record = run.record.directory().canonicalize().unwrap_or_default();
    let mut folders = vec![paths.project.clone()];
    while let Some(folder) = folders.pop() {
        let mirrored = entries_of(&paths.place_of(&folder))
            .filter_map(|it| Some((it.file_name(), it.file_type().ok()?)));
        let mirrored: HashMap<_, _> = mirrored.collect();
        for entry in entries_of(&folder) {
            let original = entry.path();
            match mirrored.get(&entry.file_name()) {
                Some(kind) if kind.is_dir() && !is_left_out(&original) => folders.push(original),
                // A directory that is the record's own gains only the record's files.
                None if folder != record
                    && !record.starts_with(&original)
                    && entry.metadata().is_ok_and(|it| is_data(paths, &original, &it)) =>
                {
                    // Another task may have been faster.
                    let _ = symlink(&original, paths.place_of(&original));
                }
                _ => {}
            }
        }
    }
    Ok(())
}

fn entries_of(folder: &Path) -> impl Iterator<Item = fs::DirEntry> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten()
}

fn is_data(paths: &SnapshotPaths, path: &Path, metadata: &fs::Metadata) -> bool {
    let is_new_code =
        path.join("__init__.py").exists() || is_code(&paths.project, path, metadata, false);
    !(is_left_out(path) || is_of_runs(path) || is_new_code)
}

/// Returns new values for the search paths in `env` that would lead to the project's own code.
/// `program` is the command's, if it runs on the host.
pub(crate) fn redirect_search_paths(
    paths: &SnapshotPaths,
    env: &Env,
    program: Option<&Path>,
) -> Vec<(&'static str, String)> {
    let copy_of = |folder: &Path| {
        let is_in_project = folder.canonicalize().is_ok_and(|it| it.starts_with(&paths.project));
        let copy = paths.copy_of(folder).filter(|_| is_in_project && folder.is_absolute())?;
        copy.into_os_string().into_string().ok().filter(|copy| !copy.contains(':'))
    };
    let mut changed = Vec::new();
    for name in SEARCH_PATHS {
        let old = env.get(name).unwrap_or_default();
        let entries = old.split(':').filter(|_| !old.is_empty());
        let mut entries =
            entries.map(|entry| copy_of(entry.as_ref()).unwrap_or(entry.to_owned())).collect_vec();
        if name == PYTHON_PATH
            && let Some(program) = program
        {
            // Python searches these before it looks at what is installed.
            let prefixes = python_prefixes(paths, env, program);
            let installed = prefixes.iter().flat_map(|prefix| editable::import_roots(prefix));
            entries.extend(installed.filter_map(|root| copy_of(&root)).unique());
        }
        let new = entries.join(":");
        if new != old {
            changed.push((name, new));
        }
    }
    changed
}

/// Returns the installations of Python that the command may use.
fn python_prefixes(paths: &SnapshotPaths, env: &Env, program: &Path) -> Vec<PathBuf> {
    let on_path = ["python", "python3"].map(|name| shell::find_on(env.get("PATH"), name));
    let programs = [program].into_iter().chain(on_path.iter().flatten().map(PathBuf::as_path));
    let prefixes = programs.filter_map(|program| Some(program.parent()?.parent()?.to_owned()));
    // `pip install --user` writes to the first, and `uv run` finds the second.
    let of_user = env.get("HOME").map(|home| Path::new(home).join(".local"));
    prefixes.chain(of_user).chain([paths.project.join(".venv")]).unique().collect()
}
