//! Tells whether an attempt has written to a file, or anywhere in a folder.

use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use jiff::Timestamp;

/// A hash of the names, sizes and change times of the files at a path.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Fingerprint {
    files: u64,
    /// The sum of the files' hashes, since a folder lists its files in no fixed order.
    hash: u64,
    /// When the latest of the files was changed.
    pub changed: Option<Timestamp>,
}

impl Fingerprint {
    /// Takes the fingerprint of a file or a folder. A file that cannot be read counts as absent.
    pub(crate) fn of(path: &Path) -> Self {
        let mut fingerprint = Self::default();
        let mut unvisited = Vec::from_iter(path.canonicalize());
        while let Some(path) = unvisited.pop() {
            let Ok(mut metadata) = fs::symlink_metadata(&path) else { continue };
            if metadata.is_dir() {
                unvisited.extend(
                    fs::read_dir(path).into_iter().flatten().flatten().map(|entry| entry.path()),
                );
                continue;
            }
            if metadata.is_file() {
                // NFS asks its server about another node's writes only when the file is opened.
                metadata = File::open(&path).and_then(|file| file.metadata()).unwrap_or(metadata);
            }
            let mut hasher = DefaultHasher::new();
            (path, metadata.ino(), metadata.len(), metadata.ctime(), metadata.ctime_nsec())
                .hash(&mut hasher);
            let changed = Timestamp::new(metadata.ctime(), metadata.ctime_nsec() as i32).ok();
            fingerprint.changed = fingerprint.changed.max(changed);
            fingerprint.files += 1;
            fingerprint.hash = fingerprint.hash.wrapping_add(hasher.finish());
        }
        fingerprint
    }

    pub(crate) fn is_empty(self) -> bool {
        self.files == 0
    }
}
