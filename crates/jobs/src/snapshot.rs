//! Where a job's snapshot has the copy of each of the user's files.
//!
//! A snapshot mirrors the project together with the directory around it, so that a path such as
//! `../data` leads to the same file as it does from the original.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::Job;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Snapshot {
    /// The number of its folder in the record. The first is 1.
    pub number: u32,
    /// The git repository around the job's directory, or else that directory itself.
    pub project: PathBuf,
    /// The directory that the snapshot's folder stands for. It is above the project.
    pub top: PathBuf,
}

/// A snapshot together with its folder.
#[derive(Debug, Clone)]
pub struct SnapshotPaths {
    pub project: PathBuf,
    pub top: PathBuf,
    pub folder: PathBuf,
}

/// Returns the root of the git repository that holds `folder`, which must be absolute.
pub fn repository_around(folder: &Path) -> Option<&Path> {
    folder.ancestors().find(|root| root.join(".git").exists())
}

impl Job {
    pub(crate) fn add_snapshot(&mut self) -> Result<(), String> {
        let real = self.here.canonicalize().ok().filter(|here| here.to_str().is_some());
        self.here = real.ok_or("a snapshot needs a directory whose path is UTF-8. Rename it.")?;
        let project = repository_around(&self.here).unwrap_or(&self.here);
        let around = project.parent().unwrap_or(project);
        // The job's own paths may go further up.
        let paths = self.texts().flat_map(|text| text.as_str().split_whitespace());
        let levels_up = paths.map(|path| path.matches("../").count()).max().unwrap_or(0);
        let reached = self.here.ancestors().take(levels_up + 1).last().unwrap_or(around);
        let top = if around.starts_with(reached) { reached } else { around };
        self.snapshot =
            Some(Snapshot { number: 1, project: project.to_owned(), top: top.to_owned() });
        Ok(())
    }
}

impl Snapshot {
    pub fn in_folder(&self, folder: PathBuf) -> SnapshotPaths {
        SnapshotPaths { project: self.project.clone(), top: self.top.clone(), folder }
    }
}

impl SnapshotPaths {
    /// Returns the place of a file in the snapshot, whether or not anything is there.
    pub fn place_of(&self, original: &Path) -> PathBuf {
        match original.strip_prefix(&self.top) {
            Ok(inside) => self.folder.join(inside).components().collect(),
            Err(_) => original.to_owned(),
        }
    }

    /// Returns the user's file for a place in the snapshot, or `None` for any other path.
    pub fn original_of(&self, place: &Path) -> Option<PathBuf> {
        Some(self.top.join(place.strip_prefix(&self.folder).ok()?).components().collect())
    }

    /// Returns the copy of one of the project's files or directories, unless the snapshot only
    /// leads to the original.
    pub fn copy_of(&self, original: &Path) -> Option<PathBuf> {
        let place = self.place_of(&original.canonicalize().unwrap_or_else(|_| original.to_owned()));
        self.holds(&place).then_some(place)
    }

    /// Returns whether a path ends in the snapshot, when all its links are followed.
    pub fn holds(&self, path: &Path) -> bool {
        let real = path.canonicalize().and_then(|path| Ok((path, self.folder.canonicalize()?)));
        real.is_ok_and(|(path, folder)| path.starts_with(folder))
    }
}
