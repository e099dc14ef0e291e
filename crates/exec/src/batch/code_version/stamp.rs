//! Tells from a file's metadata whether its content may have changed.

use std::collections::HashMap;
use std::fs::Metadata;
use std::hash::Hash;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::{Mutex, PoisonError};

use jiff::{SignedDuration, Timestamp};

/// Linux takes file times from a clock that ticks at least every 10 ms.
const CLOCK_TICK: SignedDuration = SignedDuration::from_millis(20);
/// Lustre and some NFS servers keep only whole seconds.
const COARSE_CLOCK_TICK: SignedDuration = SignedDuration::from_secs(2);
/// Each attempt has new copies of its staged programs, which would fill a cache without end.
const MAX_CACHED: usize = 1024;

/// The identity of a file's content. Every write changes the ctime, and no program can set that
/// back.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Stamp {
    device: u64,
    inode: u64,
    pub size: u64,
    changed: Timestamp,
}

impl Stamp {
    pub(super) fn new(metadata: &Metadata) -> Self {
        let changed = Timestamp::new(metadata.ctime(), metadata.ctime_nsec() as i32);
        Self {
            device: metadata.dev(),
            inode: metadata.ino(),
            size: metadata.size(),
            changed: changed.unwrap_or(Timestamp::MAX),
        }
    }

    /// Returns `None` if there is no such file.
    pub(super) fn of(path: &Path) -> Option<Self> {
        path.metadata().ok().as_ref().map(Self::new)
    }

    /// Returns whether any write after `time` gives the file another stamp. A second write within
    /// the same tick of the file system's clock does not, so what is read during that tick is not
    /// cached.
    pub(super) fn is_settled_at(self, time: Timestamp) -> bool {
        let is_coarse = self.changed.subsec_nanosecond() == 0;
        time.duration_since(self.changed) > if is_coarse { COARSE_CLOCK_TICK } else { CLOCK_TICK }
    }
}

/// Values that were computed from a file, for as long as that file stays the same. `K` is whatever
/// else a value depends on.
pub(super) struct FileCache<K, V>(Mutex<HashMap<(Stamp, K), V>>);

impl<K, V> Default for FileCache<K, V> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Hash + Eq, V: Clone> FileCache<K, V> {
    /// Returns the cached value, or computes it. Tasks that start together wait for the first to do
    /// so.
    pub(super) fn get(&self, stamp: Stamp, key: K, compute: impl FnOnce() -> V) -> V {
        if !stamp.is_settled_at(Timestamp::now()) {
            return compute();
        }
        let mut values = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if values.len() >= MAX_CACHED {
            values.clear();
        }
        values.entry((stamp, key)).or_insert_with(compute).clone()
    }
}
