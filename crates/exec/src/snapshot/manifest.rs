//! Finds the files that tasks have written into a snapshot, where their user would not look.
//!
//! The manifest describes each file as it was when the snapshot was taken. No clock is read, since
//! those of the nodes and of the file server differ.

use std::collections::HashSet;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use rankwise_record::CodeFolder;

use super::plan::is_left_out;
use crate::error::{Result, at_path};
use crate::job_run::JobRun;

/// The note names at most this many files.
const MAX_NAMED_FILES: usize = 3;

pub(super) fn write(snapshot: &Path, manifest: &Path) -> Result<()> {
    let lines: String = files_in(snapshot).map(|(_, line)| line + "\n").collect();
    fs::write(manifest, lines).map_err(at_path(manifest))
}

/// Tells the user where the files are that tasks have written by a relative path, if there are any.
pub fn note_on_written_files(run: &JobRun) -> Option<String> {
    let note = |code: &CodeFolder| {
        let written = written_files(code).take(MAX_NAMED_FILES + 1).sorted().collect_vec();
        let named = written.iter().take(MAX_NAMED_FILES);
        let holds_all = |folder: &&Path| written.iter().all(|file| file.starts_with(folder));
        let folder = written.first()?.ancestors().skip(1).find(holds_all)?;
        Some(format!(
            "The tasks wrote {}{} into the snapshot, and not into your directory. Look in {}",
            named.filter_map(|file| file.strip_prefix(folder).ok()).map(Path::display).join(", "),
            if written.len() > MAX_NAMED_FILES { " and more" } else { "" },
            folder.display()
        ))
    };
    let mut notes = run.record.code_folders().iter().filter_map(note).collect_vec();
    let latest = notes.pop()?;
    let earlier = if notes.is_empty() { "" } else { ", and in the earlier snapshots beside it" };
    Some(latest + earlier)
}

/// Returns the files that are new or have changed since the snapshot was taken.
pub(super) fn written_files(code: &CodeFolder) -> impl Iterator<Item = PathBuf> {
    let manifest = fs::read_to_string(code.manifest()).unwrap_or_default();
    let as_taken: HashSet<_> = manifest.lines().map(str::to_owned).collect();
    files_in(&code.path).filter(move |(_, line)| !as_taken.contains(line)).map(|(file, _)| file)
}

/// Returns each regular file with its line in the manifest. Links are not followed.
fn files_in(snapshot: &Path) -> impl Iterator<Item = (PathBuf, String)> {
    let entries_of = |folder: &Path| {
        let entries = fs::read_dir(folder).into_iter().flatten().flatten();
        entries.filter(|entry| !is_left_out(&entry.path()))
    };
    let mut open = vec![entries_of(snapshot)];
    std::iter::from_fn(move || {
        loop {
            let Some(entry) = open.last_mut()?.next() else {
                open.pop();
                continue;
            };
            let path = entry.path();
            match entry.file_type() {
                Ok(kind) if kind.is_dir() => open.push(entries_of(&path)),
                Ok(kind)
                    if kind.is_file()
                        && let Ok(file) = entry.metadata() =>
                {
                    // Some file systems forget the fraction of a second.
                    let name = path.strip_prefix(snapshot).unwrap_or(&path);
                    let line = format!("{} {} {name:?}", file.mtime(), file.len());
                    return Some((path, line));
                }
                _ => {}
            }
        }
    })
}
