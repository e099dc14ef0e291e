//! The files that a script refers to.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use rankwise_lint::Files;

/// A larger file is no list of an array's inputs.
const MAX_LIST_BYTES: u64 = 64 << 20;

/// Looks for a relative path in the current directory, and then in `other_directory`.
pub struct FilesOnDisk<'a> {
    /// Another directory from which the script may be submitted.
    pub other_directory: Option<&'a Path>,
}

impl FilesOnDisk<'_> {
    fn find(&self, path: &str) -> Option<PathBuf> {
        let directories = [Path::new("")].into_iter().chain(self.other_directory);
        directories.map(|directory| directory.join(path)).find(|path| path.exists())
    }
}

impl Files for FilesOnDisk<'_> {
    fn exists(&self, path: &str) -> bool {
        self.find(path).is_some()
    }

    fn line_count(&self, path: &str) -> Option<usize> {
        let path = self.find(path)?;
        // Opening a named pipe would block.
        let metadata = path.metadata().ok()?;
        if !metadata.is_file() || metadata.len() > MAX_LIST_BYTES {
            return None;
        }
        let file = BufReader::new(File::open(path).ok()?.take(MAX_LIST_BYTES));
        file.split(b'\n').try_fold(0, |count, line| line.ok().map(|_| count + 1))
    }
}
