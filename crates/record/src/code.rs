//! The snapshots of a job's code.
//!
//! Snapshot N is reserved as `code/N.draft`, filled there, and renamed to `code/N`. So a snapshot
//! that is missing has been deleted, and is never silently taken again from later code.

use std::fs::{self, DirBuilder};
use std::io::ErrorKind;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use crate::error::{Error, at};
use crate::layout::CODE_FOLDER;
use crate::lines::names_in;
use crate::{JobRecord, access};

/// The run's directory may be one that git does not ignore.
const IGNORE_FILE: &str = ".gitignore";
const IGNORE_ALL: &str = "*\n";

/// Recognizes the file that keeps the snapshots out of git, as opposed to one of the user's.
pub(crate) fn is_own_ignore_file(path: &Path) -> bool {
    path.ends_with(IGNORE_FILE) && fs::read_to_string(path).is_ok_and(|text| text == IGNORE_ALL)
}

/// The places of one snapshot in the record.
pub struct CodeFolder {
    pub path: PathBuf,
}

impl JobRecord {
    pub fn code_folder(&self, number: u32) -> CodeFolder {
        CodeFolder { path: self.directory().join(CODE_FOLDER).join(number.to_string()) }
    }

    /// Returns all snapshots that have been taken, the oldest first.
    pub fn code_folders(&self) -> Vec<CodeFolder> {
        let names = names_in(&self.directory().join(CODE_FOLDER)).unwrap_or_default();
        let mut numbers: Vec<u32> = names.iter().filter_map(|name| name.parse().ok()).collect();
        numbers.sort_unstable();
        let folders = numbers.into_iter().map(|number| self.code_folder(number));
        folders.filter(|folder| folder.manifest().exists()).collect()
    }

    /// Reserves the next snapshot, and returns its number. Only the owner can enter `code/`, since
    /// a project has files of all degrees of secrecy.
    pub fn reserve_code_folder(&self) -> Result<u32, Error> {
        let all = self.directory().join(CODE_FOLDER);
        DirBuilder::new().recursive(true).mode(access::OWNER).create(&all).map_err(at(&all))?;
        let ignore_file = all.join(IGNORE_FILE);
        if !ignore_file.exists() {
            fs::write(&ignore_file, IGNORE_ALL).map_err(at(&ignore_file))?;
        }
        for number in 1.. {
            let folder = self.code_folder(number);
            if folder.path.exists() || folder.manifest().exists() {
                continue;
            }
            match fs::create_dir(folder.draft()) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
                created => return created.map(|()| number).map_err(at(&all)),
            }
        }
        unreachable!("there is no last number")
    }
}

impl CodeFolder {
    /// Returns the folder that exists from the reservation until the snapshot is complete.
    pub fn draft(&self) -> PathBuf {
        self.path.with_extension("draft")
    }

    /// Returns the list of the files that were copied.
    pub fn manifest(&self) -> PathBuf {
        self.path.with_extension("files")
    }

    pub fn is_reserved(&self) -> bool {
        !self.path.exists() && self.draft().exists()
    }
}
