//! Reads only what is new in files that are still being written.
//!
//! A file is opened anew each time, since NFS shows another host's writes only to a file that was
//! opened after them.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use rankwise_model::profile::Profile;
use rankwise_model::run::Entry;

use crate::entries::{Entries, Files};
use crate::error::Error;
use crate::lines;

/// Tells apart the files that are renamed to one name, by their inode, size and time. The default
/// is no file's.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct FileVersion(Option<(u64, u64, SystemTime)>);

impl FileVersion {
    /// Returns the file's content if it has another version than this, and then takes that version.
    pub(crate) fn read_if_replaced(&mut self, path: &Path) -> Option<Vec<u8>> {
        let mut file = File::open(path).ok()?;
        let metadata = file.metadata().ok()?;
        let version = Self(Some((metadata.ino(), metadata.len(), metadata.modified().ok()?)));
        if version == *self {
            return None;
        }
        let mut content = vec![0; usize::try_from(metadata.len()).ok()?];
        file.read_exact(&mut content).ok()?;
        *self = version;
        Some(content)
    }
}

/// Follows the entries of a task that is running.
pub struct EntryFollower {
    directory: PathBuf,
    /// The bytes that have been read of each file that is appended to.
    offsets: HashMap<PathBuf, u64>,
    snapshots: HashMap<PathBuf, (FileVersion, Vec<Profile>)>,
}

impl EntryFollower {
    pub fn new(directory: &Path) -> Self {
        Self { directory: directory.to_owned(), offsets: HashMap::new(), snapshots: HashMap::new() }
    }

    /// Calls `each` for the entries that have been appended since the last call, and reads the
    /// snapshots that have been replaced.
    pub fn read_new(&mut self, mut each: impl FnMut(Entry)) -> Result<(), Error> {
        let Files { entries, samples, snapshots } = Entries(&self.directory).files()?;
        for path in entries.into_iter().chain(samples) {
            let offset = self.offsets.entry(path.clone()).or_default();
            // The files are merged and removed when the task ends.
            let _ = read_appended(&path, offset, &mut each);
        }
        self.snapshots.retain(|path, _| snapshots.binary_search(path).is_ok());
        for path in snapshots {
            let (version, profiles) = self.snapshots.entry(path.clone()).or_default();
            let Some(content) = version.read_if_replaced(&path) else { continue };
            profiles.clear();
            let _ = lines::read(&content[..], |entry| {
                if let Entry::Profile(profile) = entry {
                    profiles.push(*profile);
                }
            });
        }
        Ok(())
    }

    /// Returns the profiles so far of the ranks that have not ended.
    pub fn snapshots(&self) -> impl Iterator<Item = &Profile> {
        self.snapshots.values().flat_map(|(_, profiles)| profiles)
    }
}

/// Reads the lines from `offset` on. One that has no end yet is left for the next call.
fn read_appended(path: &Path, offset: &mut u64, each: &mut impl FnMut(Entry)) -> io::Result<()> {
    let mut file = BufReader::new(File::open(path)?);
    file.seek(SeekFrom::Start(*offset))?;
    let mut line = Vec::new();
    while file.read_until(b'\n', &mut line)? > 0 && line.ends_with(b"\n") {
        *offset += line.len() as u64;
        if let Ok(entry) = serde_json::from_slice(&line) {
            each(entry);
        }
        line.clear();
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::io::Write;

    use rankwise_model::run::Termination;

    use super::*;

    #[test]
    fn each_entry_is_read_once_and_only_when_its_line_is_whole() {
        let run = tempfile::tempdir().unwrap();
        fs::create_dir(run.path().join("entries")).unwrap();
        let mut file = File::create(run.path().join("entries/n1-7.jsonl")).unwrap();
        let line = serde_json::to_string(&Entry::End(Termination::exited(0))).unwrap() + "\n";
        let (start, rest) = line.split_at(9);
        let mut follower = EntryFollower::new(run.path());
        let mut count_after = |text: &str| {
            file.write_all(text.as_bytes()).unwrap();
            let mut count = 0;
            follower.read_new(|_| count += 1).unwrap();
            count
        };
        assert_eq!([&line, "", start, rest].map(&mut count_after), [1, 0, 0, 1]);
    }
}
