//! Tells whether a file still has the bytes that it had, and reads it only if nothing else can tell.
//!
//! A file's metadata misses three kinds of change: a store through `mmap` to a page that is already
//! dirty, the rest of a `write` that was under way, and a write within one tick of the clock.

use std::fs::Metadata;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::SystemTime;

use crate::Interrupt;
use crate::file::{Digest, Source};

/// The metadata that changes with a file's content. All its hard links have the same version.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Version {
    device: u64,
    inode: u64,
    pub length: u64,
    /// The ctime in seconds and nanoseconds. Unlike the mtime, no program can set it back.
    ctime: (i64, i64),
}

/// The purpose of a pass over scratch.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Phase {
    /// The program is running, and the pass keeps up with it.
    Running,
    /// The program has ended and time may be short, so the pass only copies what plainly differs.
    Rescue,
    /// The program has ended, and the pass leaves no doubt about any file.
    Verify,
}

/// The degree to which an unchanged version proves that a file's content is unchanged.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Trust {
    /// The file was so new that even a plain write may have left its version as it was.
    Racy,
    /// A write that starts later shows in the version, but a store through `mmap` may not.
    Provisional,
    /// Every change shows in the version.
    Conclusive,
}

/// A file's version and digest when it was last read.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Snapshot {
    pub version: Version,
    pub trust: Trust,
    pub digest: Digest,
}

impl Version {
    pub(crate) fn of(metadata: &Metadata) -> Self {
        Self {
            device: metadata.dev(),
            inode: metadata.ino(),
            length: metadata.len(),
            ctime: (metadata.ctime(), metadata.ctime_nsec()),
        }
    }

    /// Returns whether the file system's clock has ticked since the file's last change.
    pub(crate) fn is_settled(&self) -> bool {
        let (seconds, nanoseconds) = self.ctime;
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64();
        let tick = if nanoseconds == 0 { 2.0 } else { 0.012 };
        (now - seconds as f64 - nanoseconds as f64 * 1e-9).abs() > tick
    }
}

impl Snapshot {
    /// Takes the snapshot of a file that was last seen with `version`. `read` reads the file.
    pub(crate) fn take(
        version: Version,
        phase: Phase,
        read: impl FnOnce() -> io::Result<Digest>,
    ) -> io::Result<Self> {
        let trust = match phase {
            Phase::Running if version.is_settled() => Trust::Provisional,
            Phase::Running => Trust::Racy,
            Phase::Rescue | Phase::Verify => Trust::Conclusive,
        };
        Ok(Self { version, trust, digest: read()? })
    }

    /// Checks the file, which now has `version`. Returns the snapshot to go on with, or `None` if
    /// the content has changed.
    pub(crate) fn renew(
        self,
        path: &Path,
        version: Version,
        phase: Phase,
        interrupt: &Interrupt,
    ) -> io::Result<Option<Self>> {
        if version.length != self.version.length {
            return Ok(None);
        }
        let must_be_read = match phase {
            Phase::Running => version != self.version || self.trust == Trust::Racy,
            Phase::Rescue => false,
            Phase::Verify => version != self.version || self.trust != Trust::Conclusive,
        };
        if !must_be_read {
            return Ok(Some(self));
        }
        let new = Self::take(version, phase, || Source::open(path)?.digest(interrupt))?;
        Ok((new.digest.checksum == self.digest.checksum).then_some(new))
    }
}
