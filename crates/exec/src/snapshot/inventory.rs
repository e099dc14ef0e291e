//! Finds the files that belong to a project, and the directories that hold its code.

use std::collections::{HashMap, HashSet};
use std::fs::{self, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rankwise_record::{DEFAULT_FOLDER, is_run};

use super::git;
use crate::batch::code_version::{is_elf, is_installation, is_source};
use crate::error::{Error, Result};

/// A larger file is data, unless it is a program or has the name of source code.
const MAX_SMALL_FILE_BYTES: u64 = 1 << 20;
/// A larger file that git does not track is data, whatever its name.
const MAX_SOURCE_BYTES: u64 = 16 << 20;
/// A directory without source code is data if its small tracked files exceed one of these.
const MAX_FILES_WITHOUT_CODE: usize = 1000;
const MAX_BYTES_WITHOUT_CODE: u64 = 16 << 20;
/// Without git, every file has to be looked at.
const MAX_FILES_WITHOUT_GIT: usize = 200_000;
/// A build inside the snapshot would otherwise write through links into the user's own build.
const OBJECT_EXTENSIONS: [&str; 3] = ["o", "a", "mod"];

pub(super) struct Inventory {
    project: PathBuf,
    /// The files that the project's own repository tracks, and those of its submodules.
    pub tracked: HashSet<PathBuf>,
    /// The other files that git does not ignore.
    untracked: HashSet<PathBuf>,
    /// The directories that have code somewhere below them.
    pub code_folders: HashSet<PathBuf>,
}

impl Inventory {
    /// Lists the `project`, for a job in `here`.
    pub(super) fn of(project: &Path, here: &Path) -> Result<Self> {
        let mut inventory = Self {
            project: project.to_owned(),
            tracked: HashSet::new(),
            untracked: HashSet::new(),
            code_folders: HashSet::new(),
        };
        if project.join(".git").exists() {
            inventory.add_repository(project)?;
        }
        // This is a project without git, or one that the repository around it ignores.
        if !inventory.files().any(|file| file.starts_with(here)) {
            inventory.add_all_in(here)?;
        }
        inventory.find_code_folders();
        Ok(inventory)
    }

    fn files(&self) -> impl Iterator<Item = &PathBuf> {
        self.tracked.iter().chain(&self.untracked)
    }

    fn add_repository(&mut self, root: &Path) -> Result<()> {
        let tracked = git::tracked_files(root)?;
        let untracked = git::untracked_files(root)?;
        // Git lists a submodule, or any other repository inside this one, as a single entry.
        for entry in tracked.iter().chain(&untracked) {
            if entry != root && entry.join(".git").exists() && !entry.is_symlink() {
                self.add_repository(entry)?;
            }
        }
        self.tracked.extend(tracked);
        self.untracked.extend(untracked);
        Ok(())
    }

    fn add_all_in(&mut self, top: &Path) -> Result<()> {
        let mut folders = vec![top.to_owned()];
        while let Some(folder) = folders.pop() {
            for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
                let path = entry.path();
                if !entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                    self.untracked.insert(path);
                } else if !is_hidden(&path) && !is_installation(&path) && !is_of_runs(&path) {
                    folders.push(path);
                }
                if self.untracked.len() > MAX_FILES_WITHOUT_GIT {
                    return Err(Error::Refused(format!(
                        "{} has more than {MAX_FILES_WITHOUT_GIT} files, and no git repository that \
                         tells the snapshot which are data. Run git init there and list the data in \
                         .gitignore, or set snapshot = false",
                        top.display()
                    )));
                }
            }
        }
        Ok(())
    }

    fn find_code_folders(&mut self) {
        let mut found = HashSet::new();
        let mut is_foreign = HashMap::new();
        // The number and the size of the small tracked files below each directory.
        let mut contents = HashMap::<&Path, (usize, u64)>::new();
        for file in self.files() {
            let folders = || file.ancestors().skip(1).take_while(|&folder| folder != self.project);
            let is_tracked = self.tracked.contains(file);
            let is_in_foreign_folder = !is_tracked
                && folders().any(|folder| {
                    *is_foreign
                        .entry(folder)
                        .or_insert_with(|| is_installation(folder) || is_of_runs(folder))
                });
            if is_in_foreign_folder || folders().next().is_none_or(|own| found.contains(own)) {
                continue;
            }
            let Ok(metadata) = file.symlink_metadata() else { continue };
            if self.is_code(file, &metadata) {
                found.extend(folders());
            } else if is_tracked && metadata.len() <= MAX_SMALL_FILE_BYTES && !is_placeholder(file)
            {
                for folder in folders() {
                    let (count, bytes) = contents.entry(folder).or_default();
                    *count += 1;
                    *bytes += metadata.len();
                }
            }
        }
        // A few tracked files, such as prompts or force fields, are as much a part of the code.
        found.extend(contents.into_iter().filter_map(|(folder, (count, bytes))| {
            (count <= MAX_FILES_WITHOUT_CODE && bytes <= MAX_BYTES_WITHOUT_CODE).then_some(folder)
        }));
        self.code_folders = found.into_iter().map(Path::to_owned).collect();
    }

    /// Returns whether a file is source code, settings, or a compiled program or library.
    pub(super) fn is_code(&self, file: &Path, metadata: &Metadata) -> bool {
        is_code(&self.project, file, metadata, self.tracked.contains(file))
    }

    /// Returns whether a file in a directory with code is copied.
    pub(super) fn is_copied(&self, file: &Path, metadata: &Metadata) -> bool {
        let is_ignored = !self.tracked.contains(file) && !self.untracked.contains(file);
        self.is_code(file, metadata)
            || metadata.is_file()
                && (is_object(file) || !is_ignored && metadata.len() <= MAX_SMALL_FILE_BYTES)
    }
}

pub(super) fn is_code(project: &Path, file: &Path, metadata: &Metadata, is_tracked: bool) -> bool {
    let is_executable = metadata.mode() & 0o111 != 0;
    let is_library = file.file_name().is_some_and(|name| name.to_string_lossy().contains(".so"));
    let has_name_of_source = is_source(file.strip_prefix(project).unwrap_or(file), is_executable);
    metadata.is_file()
        && (has_name_of_source && (is_tracked || metadata.len() <= MAX_SOURCE_BYTES)
            || (is_executable || is_library) && is_elf(file))
}

fn is_object(file: &Path) -> bool {
    file.extension().is_some_and(|own| OBJECT_EXTENSIONS.iter().any(|it| own == *it))
}

pub(super) fn is_build_product(file: &Path) -> bool {
    is_object(file) || file.metadata().is_ok_and(|it| it.mode() & 0o111 != 0) || is_elf(file)
}

/// Recognizes a run's record, and the default folder for them.
pub(super) fn is_of_runs(folder: &Path) -> bool {
    folder.ends_with(DEFAULT_FOLDER) || is_run(folder)
}

fn is_hidden(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
}

/// Recognizes a file such as `.gitkeep`, which only makes git keep a directory for data or results.
fn is_placeholder(file: &Path) -> bool {
    is_hidden(file) || file.file_stem().is_some_and(|stem| stem.eq_ignore_ascii_case("readme"))
}
