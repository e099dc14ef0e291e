//! What `{input}` held before the program started, which need not be copied back.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use crate::error::at;
use crate::file::{Digest, Source};
use crate::listing::{Entry, Kind, Listing};
use crate::snapshot::{Phase, Snapshot, Trust};
use crate::{Interrupt, Result};

pub struct Baseline {
    root: PathBuf,
    originals: HashMap<PathBuf, Original>,
}

enum Original {
    Folder,
    Link {
        target: PathBuf,
    },
    /// The snapshot becomes `None` once the file has been seen to differ.
    File(Mutex<Option<Snapshot>>),
}

impl Baseline {
    /// Records the tree under `root`. Only the files that have no entry in `digests` are read.
    pub(crate) fn take(
        root: PathBuf,
        mut digests: HashMap<PathBuf, Digest>,
        interrupt: &Interrupt,
    ) -> Result<Self> {
        let mut listing = Listing::default();
        listing.add_tree(Entry::root(&root, Path::new(""))?, |entry| Ok(Some(entry)));
        if let Some(error) = listing.error {
            return Err(error);
        }
        let shows_every_change = shows_first_store(&root);
        let mut originals = HashMap::with_capacity(listing.entries.len());
        for Entry { source, kind, .. } in listing.entries {
            let original = match kind {
                Kind::Folder => Original::Folder,
                Kind::Link { target } => Original::Link { target },
                Kind::File(version) => {
                    let read = || Source::open(&source)?.digest(interrupt);
                    let digest =
                        digests.remove(&source).map_or_else(read, Ok).map_err(at(&source))?;
                    let trust = if shows_every_change && version.is_settled() {
                        Trust::Conclusive
                    } else {
                        Trust::Provisional
                    };
                    Original::File(Mutex::new(Some(Snapshot { version, trust, digest })))
                }
            };
            originals.insert(source, original);
        }
        Ok(Self { root, originals })
    }

    /// Returns the top of `{input}`, unless the program has removed it.
    pub(crate) fn root(&self, destination: &Path) -> Option<Result<Entry>> {
        Entry::root_unless_removed(&self.root, destination)
    }

    /// Lists what is new or has changed below `root`, and the folders that hold it.
    pub(crate) fn changes(&self, root: Entry, phase: Phase, interrupt: &Interrupt) -> Listing {
        let mut listing = Listing::default();
        listing.add_tree(root, |entry| {
            let is_listed = entry.is_folder() || !self.is_unchanged(&entry, phase, interrupt)?;
            Ok(is_listed.then_some(entry))
        });
        // Children come after their folder, so from the end each is seen before it.
        let mut needed = HashSet::new();
        listing.entries.reverse();
        listing.entries.retain(|entry| {
            let is_old_folder = entry.is_folder()
                && matches!(self.originals.get(&entry.source), Some(Original::Folder));
            let stays = !is_old_folder || needed.contains(&entry.source);
            if stays {
                needed.extend(entry.source.parent().map(Path::to_owned));
            }
            stays
        });
        listing
    }

    fn is_unchanged(&self, entry: &Entry, phase: Phase, interrupt: &Interrupt) -> Result<bool> {
        match (self.originals.get(&entry.source), &entry.kind) {
            (Some(Original::Link { target: old }), Kind::Link { target }) => Ok(old == target),
            (Some(Original::File(snapshot)), &Kind::File(version)) => {
                let mut snapshot = snapshot.lock().unwrap_or_else(PoisonError::into_inner);
                if let Some(old) = *snapshot {
                    let renewed = old.renew(&entry.source, version, phase, interrupt);
                    *snapshot = renewed.map_err(at(&entry.source))?;
                }
                Ok(snapshot.is_some())
            }
            _ => Ok(false),
        }
    }

    /// Returns the snapshots of the files that have not been seen to differ.
    pub(crate) fn snapshots(&self) -> impl Iterator<Item = Snapshot> {
        self.originals.values().filter_map(|original| match original {
            Original::File(snapshot) => *snapshot.lock().unwrap_or_else(PoisonError::into_inner),
            Original::Folder | Original::Link { .. } => None,
        })
    }
}

/// Returns whether the file system sets a file's ctime at the first store through a new mapping, as
/// these do in their `page_mkwrite`. tmpfs does not if the page has been read before, and the
/// clients of a network file system may tell each other late.
fn shows_first_store(folder: &Path) -> bool {
    const EXT4: u32 = 0xef53;
    const XFS: u32 = 0x5846_5342;
    const BTRFS: u32 = 0x9123_683e;
    rustix::fs::statfs(folder)
        .is_ok_and(|system| [EXT4, XFS, BTRFS].contains(&(system.f_type as u32)))
}
