//! A task's private directory on scratch.

use std::fs::{self, DirBuilder, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use rayon::prelude::*;

use crate::Result;
use crate::error::at;
use crate::pool::in_parallel;

/// A node that finds that another node has made the directory creates this file in it.
pub(crate) const SHARED_MARK: &str = ".rankwise-shared";
/// Removal is spread over threads down to this depth, which has the folders inside an input's.
const PARALLEL_LEVELS: u32 = 4;

/// A scratch directory that this process has made, and so may remove.
#[derive(Debug)]
pub struct ScratchDir(PathBuf);

impl ScratchDir {
    /// Creates the directory. Returns `None` if another node of the task has done so, as on a
    /// scratch that all nodes share. The last part of `path` must be unique to the task's attempt.
    pub fn claim(path: &Path) -> Result<Option<Self>> {
        let root = path.parent().unwrap_or(path);
        // Only the last level is created, as in /scratch/$USER, so that a missing mount is an
        // error.
        match DirBuilder::new().mode(0o700).create(root) {
            Err(error) if !root.is_dir() => return Err(at(root)(error)),
            _ => {}
        }
        match DirBuilder::new().mode(0o700).create(path) {
            Ok(()) => {
                for folder in [Self::input_in(path), Self::output_in(path)] {
                    fs::create_dir(&folder).map_err(at(&folder))?;
                }
                Ok(Some(Self(path.to_owned())))
            }
            Err(error) if error.kind() == ErrorKind::AlreadyExists && is_own_folder(path) => {
                fs::write(path.join(SHARED_MARK), "").map(|()| None).map_err(at(path))
            }
            Err(error) => Err(at(path)(error)),
        }
    }

    pub fn input_in(path: &Path) -> PathBuf {
        path.join("input")
    }

    pub fn output_in(path: &Path) -> PathBuf {
        path.join("output")
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn is_shared(&self) -> bool {
        self.0.join(SHARED_MARK).exists()
    }

    /// Removes the directory. Links in it are removed, never followed.
    pub fn remove(self) -> Result<()> {
        // Whatever this leaves is tried again below, where errors count.
        if is_own_folder(&self.0) {
            let _ =
                in_parallel(|| remove_in_parallel(&self.0, PARALLEL_LEVELS).map_err(at(&self.0)));
        }
        match fs::remove_dir_all(&self.0) {
            Err(error) if error.kind() == ErrorKind::PermissionDenied => {
                open_to_owner(&self.0).and_then(|()| fs::remove_dir_all(&self.0))
            }
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            removed => removed,
        }
        .map_err(at(&self.0))
    }
}

/// Removes a tree, with a thread for each folder down to `levels` below it.
fn remove_in_parallel(folder: &Path, levels: u32) -> io::Result<()> {
    if levels > 0 {
        let entries = fs::read_dir(folder)?.filter_map(io::Result::ok);
        let folders = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
        let folders: Vec<_> = folders.map(|entry| entry.path()).collect();
        folders.par_iter().try_for_each(|inner| remove_in_parallel(inner, levels - 1))?;
    }
    fs::remove_dir_all(folder)
}

fn is_own_folder(path: &Path) -> bool {
    let user = rustix::process::geteuid().as_raw();
    path.symlink_metadata().is_ok_and(|found| found.is_dir() && found.uid() == user)
}

/// Lets the owner read and remove a tree, whose permissions a program may have taken away.
pub(crate) fn open_to_owner(path: &Path) -> io::Result<()> {
    let metadata = path.symlink_metadata()?;
    let needed = if metadata.is_dir() { 0o700 } else { 0o400 };
    if metadata.mode() & needed != needed {
        fs::set_permissions(path, Permissions::from_mode(metadata.mode() | needed))?;
    }
    if metadata.is_dir() {
        for entry in fs::read_dir(path)? {
            open_to_owner(&entry?.path())?;
        }
    }
    Ok(())
}
