//! Finds the files that tasks have written into a snapshot, where their user would not look.
//!
//! The manifest describes each file as it was when the snapshot was taken. No clock is read, since
//! those of the nodes and of the file server differ.

use std::collections::HashSet;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use itertools::Itertools;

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
    let mut written = Vec::new();
    for code in run.record.code_folders().iter().rev() {
        let Ok(manifest) = fs::read_to_string(code.manifest()) else { continue };
        let as_taken: HashSet<_> = manifest.lines().collect();
        let changed = files_in(&code.path).filter(|(_, line)| !as_taken.contains(line.as_str()));
        written.extend(changed.map(|(file, _)| file).take(MAX_NAMED_FILES + 1).sorted());
    }
    let first = written.first()?;
    let named = written.iter().take(MAX_NAMED_FILES).collect_vec();
    let folder =
        first.ancestors().skip(1).find(|it| named.iter().all(|file| file.starts_with(it)))?;
    Some(format!(
        "The tasks wrote {}{} into the snapshot, and not into your directory. Look in {}",
        named
            .iter()
            .filter_map(|file| file.strip_prefix(folder).ok())
            .map(Path::display)
            .join(", "),
        if written.len() > MAX_NAMED_FILES { " and more" } else { "" },
        folder.display()
    ))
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
