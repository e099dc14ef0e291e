//! Deletes a record, and nothing beside it.
//!
//! A `--run-dir` can be the user's own directory, in which a program has since created `checkpoints`,
//! or which had `code` before a release reserved that name. So a reserved name alone proves nothing.
//! No link is ever followed.

use std::fs::{self, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use rankwise_model::run::Header;
use rankwise_process::debug_log;

use crate::code::is_own_ignore_file;
use crate::error::{Error, at};
use crate::exchange::REQUESTS_FILE;
use crate::layout::*;
use crate::lines::names_in;
use crate::stacks::StackFiles;
use crate::writer::default_name;

/// `rankwise hpl` runs HPL in this folder. Inside a `--run-dir` it may be the user's.
const HPL_FOLDER: &str = "hpl";

/// The optional parts of a record that a job writes.
#[derive(Debug, Clone, Copy, Default)]
pub struct JobParts {
    pub has_setup: bool,
    pub is_script: bool,
    pub has_snapshot: bool,
    /// The number of tasks, if they use `{checkpoint}`.
    pub checkpoints: u32,
}

/// The files and folders of one record.
#[derive(Debug, Clone)]
pub struct RecordFiles {
    directory: PathBuf,
    /// In the order of their deletion. A `resume` fails once the batches are gone, and a deletion that
    /// is interrupted leaves a run that can be deleted again.
    paths: Vec<PathBuf>,
}

impl RecordFiles {
    pub fn of(directory: &Path, header: &Header, job: Option<JobParts>) -> Self {
        let last = [JOB_FILE, HEADER_FILE];
        let mut names = Vec::from_iter(parts_of_record().chain([debug_log::FOLDER]));
        names.sort_by_key(|name| (last.iter().position(|it| it == name), *name != BATCHES_FOLDER));
        let mut paths = Vec::new();
        let name = directory.file_name().unwrap_or_default().to_string_lossy();
        if job.is_none() && name.starts_with(&default_name(header)) {
            paths.push(directory.join(HPL_FOLDER));
        }
        paths.extend(names.into_iter().flat_map(|name| own_paths(directory, name, job)));
        paths.retain(|path| path.symlink_metadata().is_ok());
        Self { directory: directory.to_owned(), paths }
    }

    /// Returns the space that deleting them frees.
    pub fn bytes(&self) -> u64 {
        const BLOCK_BYTES: u64 = 512;

        let mut bytes = 0;
        for path in &self.paths {
            walk(path, &mut |_, metadata| {
                let is_linked_elsewhere = metadata.is_file() && metadata.nlink() > 1;
                bytes += if is_linked_elsewhere { 0 } else { metadata.blocks() * BLOCK_BYTES };
            });
        }
        bytes
    }

    /// Returns the other runs among them, which a task or a user has started there.
    pub fn runs_inside(&self) -> Vec<PathBuf> {
        let mut runs = Vec::new();
        for path in &self.paths {
            walk(path, &mut |path, _| {
                let folder =
                    path.parent().filter(|&it| path.ends_with(HEADER_FILE) && it != self.directory);
                runs.extend(folder.map(Path::to_owned));
            });
        }
        runs
    }

    /// Deletes them, and then the folders that this has emptied.
    pub fn remove(self) -> Result<(), Error> {
        for path in &self.paths {
            remove(path).map_err(at(path))?;
            if let Some(folder) = path.parent().filter(|folder| *folder != self.directory) {
                let _ = fs::remove_dir(folder);
            }
        }
        let _ = fs::remove_dir(&self.directory);
        Ok(())
    }
}

/// Returns what rankwise has written under one of the names at the top of a run directory.
fn own_paths(directory: &Path, name: &str, job: Option<JobParts>) -> Vec<PathBuf> {
    let path = directory.join(name);
    let whole_if = |is_own: bool| Vec::from_iter(is_own.then(|| path.clone()));
    let children = |is_own: &dyn Fn(&str) -> bool| {
        let names =
            if path.is_symlink() { Vec::new() } else { names_in(&path).unwrap_or_default() };
        names.iter().filter(|name| is_own(name)).map(|name| path.join(name)).collect()
    };
    let is_numbered =
        |name: &str| name.trim_start_matches('.').starts_with(|it: char| it.is_ascii_digit());
    let is_hash = |text: &str| text.len() >= 8 && text.chars().all(|it| it.is_ascii_hexdigit());
    match (name, job) {
        (HEADER_FILE | ENTRIES_FOLDER, _) => whole_if(true),
        (debug_log::FOLDER, _) => children(&debug_log::is_log_name),
        (STACKS_FOLDER | LIVE_FOLDER, None) => whole_if(path.join(REQUESTS_FILE).exists()),
        (HANGS_FILE, None) => whole_if(!StackFiles::of(directory).hangs().is_empty()),
        (JOB_FILE | ENV_FILE | BATCHES_FOLDER | TASKS_FOLDER, Some(_)) => whole_if(true),
        (SETUP_LOG, Some(job)) => whole_if(job.has_setup),
        (SCRIPT_FILE | SCRIPT_ENV_FILE, Some(job)) => whole_if(job.is_script),
        (CHECKPOINTS_FOLDER, Some(job)) => {
            let is_task = |text: &str| text.parse().is_ok_and(|task: u32| task < job.checkpoints);
            // The checkpoint of a task that was repeated is named like its attempt.
            let is_attempt = |name: &str| directory.join(TASKS_FOLDER).join(name).is_dir();
            children(&|name| {
                is_task(name)
                    || name
                        .split_once('.')
                        .is_some_and(|(task, _)| is_task(task) && is_attempt(name))
            })
        }
        (LATEST_OUTPUT_FOLDER, Some(_)) => {
            children(&|name| is_numbered(name) && path.join(name).is_symlink())
        }
        (CODE_FOLDER, Some(job)) => children(&|name| {
            job.has_snapshot && (is_numbered(name) || is_own_ignore_file(&path.join(name)))
        }),
        (DIFFS_FOLDER, Some(_)) => {
            children(&|name| name.strip_suffix(".diff").is_some_and(is_hash))
        }
        _ => Vec::new(),
    }
}

fn remove(path: &Path) -> io::Result<()> {
    if !path.symlink_metadata()?.is_dir() {
        return fs::remove_file(path);
    }
    match fs::remove_dir_all(path) {
        // A program may have copied a read-only folder into its output.
        Err(error) if error.kind() == ErrorKind::PermissionDenied => {
            walk(path, &mut |path, metadata| {
                if metadata.is_dir() {
                    let _ = fs::set_permissions(path, Permissions::from_mode(0o700));
                }
            });
            fs::remove_dir_all(path)
        }
        removed => removed,
    }
}

/// Visits `top` and all that is in it, each folder before it is listed.
fn walk(top: &Path, visit: &mut dyn FnMut(&Path, &fs::Metadata)) {
    let mut unvisited = vec![top.to_owned()];
    while let Some(path) = unvisited.pop() {
        let Ok(metadata) = path.symlink_metadata() else { continue };
        visit(&path, &metadata);
        if metadata.is_dir() {
            unvisited.extend(path.read_dir().into_iter().flatten().flatten().map(|it| it.path()));
        }
    }
}
