//! Lets a task that goes on in a new snapshot find the checkpoints that it wrote by a relative path.
//!
//! What a task has built is left behind, since `make` would take it for newer than the edited code.

use std::collections::HashSet;
use std::fs;
use std::io;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use rankwise_jobs::SnapshotPaths;
use rankwise_record::CodeFolder;

use super::inventory::is_build_product;
use super::manifest;

/// Puts what tasks have written into the `earlier` snapshots into the `draft`. Returns those files for
/// which the user's own have to stay.
pub(super) fn written_files(earlier: &[CodeFolder], draft: &SnapshotPaths) -> Vec<PathBuf> {
    let mut settled = HashSet::new();
    let mut left_behind = Vec::new();
    for code in earlier.iter().rev() {
        let by_place = manifest::written_files(code).filter_map(|file| {
            Some((first_non_folder(&draft.folder, file.strip_prefix(&code.path).ok()?)?, file))
        });
        for (name, files) in by_place.into_group_map() {
            if files.iter().any(|file| is_build_product(file)) || !settled.insert(name.clone()) {
                continue;
            }
            if !carry(code, &name, draft).unwrap_or(false) {
                left_behind.extend(files);
            }
        }
    }
    left_behind.sort();
    left_behind
}

/// Returns the start of `name` up to where `draft` has no folder of its own. Below a link, the path
/// would be in the user's own directory.
fn first_non_folder(draft: &Path, name: &Path) -> Option<PathBuf> {
    let is_folder = |name: &&Path| draft.join(name).symlink_metadata().is_ok_and(|it| it.is_dir());
    name.ancestors()
        .collect_vec()
        .into_iter()
        .rev()
        .find(|name| !is_folder(name))
        .map(Path::to_owned)
}

/// Returns false if the user has changed a file of that name since the earlier snapshot.
fn carry(earlier: &CodeFolder, name: &Path, draft: &SnapshotPaths) -> io::Result<bool> {
    let written = earlier.path.join(name);
    let place = draft.folder.join(name);
    let Ok(present) = place.symlink_metadata() else {
        return symlink(written, place).map(|()| true);
    };
    let original = draft.top.join(name).metadata()?;
    if original.is_dir() || original.modified()? >= earlier.manifest().metadata()?.modified()? {
        return Ok(false);
    }
    fs::remove_file(&place)?;
    // Git would take a link in place of a tracked file for a change of the code.
    if present.is_file() { fs::copy(written, place).map(drop) } else { symlink(written, place) }
        .map(|()| true)
}
