//! One pass of a mirror, which brings the copy of every listed entry up to date.
//!
//! A file appears whole or not at all, and replaces only this node's earlier copy of it.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs::{self, DirBuilder, Permissions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering};

use rayon::prelude::*;

use crate::error::at;
use crate::file::{ALL_PERMISSIONS, Source};
use crate::listing::{Entry, Kind};
use crate::names::{claim_name, remove_copies, rename_to_new};
use crate::snapshot::{Phase, Snapshot, Version};
use crate::{Error, Interrupt, Result};

/// A copy has a name with this prefix until it is complete.
const DRAFT_PREFIX: &str = ".rankwise-partial-";

/// The folders in the record that get the copies. The other nodes copy into them as well.
#[derive(Debug, Clone)]
pub struct Destinations {
    /// The folder for `{output}`, or `None` if that is not on scratch.
    pub output: Option<PathBuf>,
    /// The folder for what is new or has changed under `{input}`. It is created only if needed.
    pub changed_input: PathBuf,
    /// The existing folder for what lies beside `{input}` and `{output}`, such as `{output}.log`.
    pub siblings: PathBuf,
}

impl Destinations {
    pub(crate) fn iter(&self) -> impl Iterator<Item = &Path> {
        self.output.as_deref().into_iter().chain([&*self.changed_input])
    }
}

/// This node's copies, by the destinations of their originals.
pub(crate) type Copies = HashMap<PathBuf, Copied>;

pub(crate) struct Copied {
    /// The copy's path. It differs from the destination if another node had taken a name in that.
    pub path: PathBuf,
    pub content: Content,
    /// The original was missing in the latest pass.
    pub is_deleted: bool,
}

pub(crate) enum Content {
    Folder,
    Link {
        target: PathBuf,
    },
    File {
        original: Snapshot,
        /// The copy's own version, if the program was still running and could alter it.
        version_while_running: Option<Version>,
    },
}

impl Copied {
    pub(crate) fn is_folder(&self) -> bool {
        matches!(self.content, Content::Folder)
    }
}

/// An entry with its copy, which one thread can work on.
struct Item {
    entry: Entry,
    copy: Option<Copied>,
}

pub(crate) struct Pass<'a> {
    phase: Phase,
    roots: &'a Destinations,
    host: &'a str,
    interrupt: &'a Interrupt,
    /// The paths of the folders that are ready to take copies, by their destinations.
    folders: HashMap<PathBuf, PathBuf>,
    first_copied: OnceLock<PathBuf>,
    first_error: OnceLock<Error>,
}

impl Item {
    fn set(&mut self, path: PathBuf, content: Content) {
        self.copy = Some(Copied { path, content, is_deleted: false });
    }
}

impl<'a> Pass<'a> {
    pub(crate) fn new(
        phase: Phase,
        roots: &'a Destinations,
        host: &'a str,
        interrupt: &'a Interrupt,
    ) -> Self {
        Self {
            phase,
            roots,
            host,
            interrupt,
            folders: HashMap::from([(roots.siblings.clone(), roots.siblings.clone())]),
            first_copied: OnceLock::new(),
            first_error: OnceLock::new(),
        }
    }

    /// Saves the entries, and returns one of the files that were copied, if any was. An error does
    /// not keep the other entries from being tried.
    pub(crate) fn run(
        mut self,
        entries: Vec<Entry>,
        copies: &mut Copies,
    ) -> Result<Option<PathBuf>> {
        remove_copies_of_other_kind(&entries, copies);
        let mut levels: BTreeMap<usize, Vec<Item>> = BTreeMap::new();
        let mut links = Vec::new();
        // Each file's hard links form one group. The groups stay in the listing's order, so that
        // each thread works in a folder of its own and does not wait for that folder's lock.
        let mut files: Vec<Vec<Item>> = Vec::new();
        let mut positions = HashMap::new();
        for entry in entries {
            let item = Item { copy: copies.remove(&entry.destination), entry };
            match item.entry.kind {
                Kind::Folder => {
                    levels.entry(item.entry.destination.iter().count()).or_default().push(item);
                }
                Kind::Link { .. } => links.push(item),
                Kind::File(version) => {
                    let at = *positions.entry((version, item.entry.allowed)).or_insert(files.len());
                    match files.get_mut(at) {
                        Some(names) => names.push(item),
                        None => files.push(vec![item]),
                    }
                }
            }
        }
        for copy in copies.values_mut() {
            copy.is_deleted = true;
        }

        for level in levels.values_mut() {
            let ready: Vec<_> = level
                .par_iter_mut()
                .filter_map(|item| self.keep_first_error(|| self.save_folder(item)))
                .collect();
            self.folders.extend(ready);
        }
        files.par_iter_mut().for_each(|names| _ = self.keep_first_error(|| self.save_file(names)));
        links.par_iter_mut().for_each(|item| _ = self.keep_first_error(|| self.save_link(item)));

        for Item { entry, copy } in levels.into_values().chain(files).flatten().chain(links) {
            if let Some(copy) = copy {
                copies.insert(entry.destination, Copied { is_deleted: false, ..copy });
            }
        }
        self.first_error.into_inner().map_or(Ok(self.first_copied.into_inner()), Err)
    }

    fn keep_first_error<T>(&self, work: impl FnOnce() -> Result<T>) -> Option<T> {
        work().map_err(|error| self.first_error.set(error)).ok()
    }

    /// Returns the path for an entry's copy if its name is free. The path may be in a displaced
    /// folder.
    fn wanted_path(&self, entry: &Entry) -> Result<PathBuf> {
        self.interrupt.check().map_err(at(&entry.source))?;
        let destination = &entry.destination;
        let folder = destination.parent().and_then(|parent| self.folders.get(parent));
        let folder = folder
            .ok_or_else(|| at(destination)(io::Error::other("its folder could not be created")))?;
        Ok(folder.join(destination.file_name().unwrap_or_default()))
    }

    /// Returns the folder's destination and its path.
    fn save_folder(&self, item: &mut Item) -> Result<(PathBuf, PathBuf)> {
        let Entry { source, destination, allowed, .. } = &item.entry;
        // The mode is read after the folder's files were listed, since it may have been made private
        // just before they were written.
        let mode = source.metadata().map_err(at(source))?.mode();
        let make = |path: &Path| create_folder(path, mode & allowed);
        let path = if self.roots.iter().any(|root| root == destination) {
            // A root keeps its name, and may be the user's link to a folder elsewhere.
            let real = destination.canonicalize().unwrap_or_else(|_| destination.clone());
            make(&real).map(|()| destination.clone())
        } else {
            let wanted = self.wanted_path(&item.entry)?;
            match &item.copy {
                Some(Copied { path, .. }) => make(path).map(|()| path.clone()),
                None => claim_name(&wanted, self.host, make),
            }
        };
        let path = path.map_err(at(destination))?;
        item.set(path.clone(), Content::Folder);
        Ok((item.entry.destination.clone(), path))
    }

    fn save_link(&self, item: &mut Item) -> Result<()> {
        let Kind::Link { target } = item.entry.kind.clone() else {
            unreachable!("the item is a link")
        };
        if let Some(Copied { path, content: Content::Link { target: saved }, .. }) = &item.copy
            && *saved == target
            && (self.phase != Phase::Verify || path.read_link().is_ok_and(|found| found == target))
        {
            return Ok(());
        }
        let (path, ()) = self.place(item, |draft| symlink(&target, draft))?;
        item.set(path, Content::Link { target });
        Ok(())
    }

    /// Saves one file under all its names, which become hard links to one copy.
    fn save_file(&self, names: &mut [Item]) -> Result<()> {
        let Entry { source, kind: Kind::File(version), allowed, .. } = names[0].entry.clone()
        else {
            unreachable!("the items are files")
        };
        if self.is_saved(names, &source, version).map_err(at(&source))? {
            return Ok(());
        }
        self.interrupt.check().map_err(at(&source))?;
        let opened = Source::open(&source).map_err(at(&source))?;
        let mut latest: Option<(PathBuf, Snapshot)> = None;
        for item in names.iter_mut() {
            let (path, original) = self.place(item, |draft| match &latest {
                // Some file systems have no hard links, and the others limit their number.
                Some((path, original)) if fs::hard_link(path, draft).is_ok() => Ok(*original),
                _ => Snapshot::take(version, self.phase, || {
                    opened.copy_to(draft, allowed, self.interrupt)
                }),
            })?;
            item.set(path.clone(), Content::File { original, version_while_running: None });
            latest = Some((path, original));
        }
        if self.phase == Phase::Running {
            // Each new link has changed the copy's version, so it is known only now.
            for copy in names.iter_mut().filter_map(|item| item.copy.as_mut()) {
                if let Content::File { version_while_running, .. } = &mut copy.content {
                    *version_while_running =
                        Some(Version::of(&copy.path.symlink_metadata().map_err(at(&copy.path))?));
                }
            }
        }
        Ok(())
    }

    /// Returns whether every name of a file has an up-to-date copy, as far as this phase checks.
    fn is_saved(&self, names: &mut [Item], source: &Path, version: Version) -> io::Result<bool> {
        let mut renewed: Option<Snapshot> = None;
        for item in names {
            let Some(Copied {
                path,
                content: Content::File { original, version_while_running },
                ..
            }) = &mut item.copy
            else {
                return Ok(false);
            };
            if original.version != version {
                return Ok(false);
            }
            if renewed.is_none() {
                renewed = original.renew(source, version, self.phase, self.interrupt)?;
            }
            match renewed {
                Some(now) if now.digest.checksum == original.digest.checksum => *original = now,
                _ => return Ok(false),
            }
            if self.phase == Phase::Verify {
                if !self.is_intact(path, original, *version_while_running) {
                    return Ok(false);
                }
                *version_while_running = None;
            }
        }
        Ok(true)
    }

    /// Returns whether a copy still is as it was written. It is read only if something has touched
    /// it.
    fn is_intact(
        &self,
        copy: &Path,
        original: &Snapshot,
        version_while_running: Option<Version>,
    ) -> bool {
        let Ok(found) = copy.symlink_metadata() else { return false };
        let has_same_bytes = || {
            let digest = Source::open(copy).and_then(|copy| copy.digest(self.interrupt));
            digest.is_ok_and(|digest| digest.checksum == original.digest.checksum)
        };
        found.is_file()
            && found.len() == original.version.length
            && (version_while_running.is_none_or(|written| written == Version::of(&found))
                || has_same_bytes())
    }

    /// Lets `write` create a draft, and renames that to the item's place. Returns the path that it
    /// got.
    fn place<T>(
        &self,
        item: &Item,
        write: impl FnOnce(&Path) -> io::Result<T>,
    ) -> Result<(PathBuf, T)> {
        static DRAFTS: AtomicU64 = AtomicU64::new(0);
        let wanted = self.wanted_path(&item.entry)?;
        let number = DRAFTS.fetch_add(1, Ordering::Relaxed);
        let draft = wanted.with_file_name(format!("{DRAFT_PREFIX}{}-{number}", self.host));
        let placed = write(&draft).and_then(|written| {
            let path = match &item.copy {
                Some(Copied { path, .. }) => fs::rename(&draft, path).map(|()| path.clone())?,
                None => claim_name(&wanted, self.host, |path| rename_to_new(&draft, path))?,
            };
            Ok((path, written))
        });
        self.first_copied.get_or_init(|| item.entry.source.clone());
        placed.inspect_err(|_| _ = fs::remove_file(&draft)).map_err(at(&wanted))
    }
}

/// Removes the copy of whatever was a file and is now a folder, or the reverse.
fn remove_copies_of_other_kind(entries: &[Entry], copies: &mut Copies) {
    let has_changed = |entry: &&Entry| {
        copies.get(&entry.destination).is_some_and(|copy| copy.is_folder() != entry.is_folder())
    };
    let changed: HashSet<&Path> =
        entries.iter().filter(has_changed).map(|entry| &*entry.destination).collect();
    if !changed.is_empty() {
        let old = copies.extract_if(|name, _| name.ancestors().any(|name| changed.contains(name)));
        remove_copies(old.map(|(_, copy)| copy.path).collect());
    }
}

/// Creates a folder, or joins another node's folder of that name, but never through a link. An
/// existing folder is closed to whoever may not read the original, before more is copied into it.
fn create_folder(path: &Path, mode: u32) -> io::Result<()> {
    let Err(error) = DirBuilder::new().mode(mode & ALL_PERMISSIONS | 0o700).create(path) else {
        return Ok(());
    };
    let found = match path.symlink_metadata() {
        Ok(found) if found.is_dir() => found.mode(),
        _ => return Err(error),
    };
    if found & !mode & 0o055 == 0 {
        return Ok(());
    }
    fs::set_permissions(path, Permissions::from_mode(found & (mode | 0o7700)))
}
