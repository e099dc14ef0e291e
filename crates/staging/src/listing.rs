//! Lists a tree on scratch, with the path that each entry is to have in the record.

use std::fs::{self, DirEntry, Metadata};
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rankwise_linux::has_access_list;
use rayon::prelude::*;

use crate::error::at;
use crate::file::{ALL_PERMISSIONS, OWNER_ONLY};
use crate::snapshot::Version;
use crate::{Error, Result};

#[derive(Debug, Clone)]
pub(crate) struct Entry {
    pub source: PathBuf,
    /// The path of its copy, unless another node has taken that name.
    pub destination: PathBuf,
    pub kind: Kind,
    /// The permission bits that its copy may have.
    pub allowed: u32,
    /// The group that new files get at the top of its tree.
    pub default_group: u32,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Kind {
    Folder,
    File(Version),
    Link { target: PathBuf },
}

#[derive(Debug, Default)]
pub(crate) struct Listing {
    pub entries: Vec<Entry>,
    /// The first error. The entries that could be read are listed nevertheless.
    pub error: Option<Error>,
}

impl Kind {
    /// Returns `None` for a socket, a pipe or a device, which holds nothing to copy.
    pub(crate) fn of(path: &Path, metadata: &Metadata) -> io::Result<Option<Self>> {
        Ok(if metadata.is_dir() {
            Some(Self::Folder)
        } else if metadata.is_symlink() {
            Some(Self::Link { target: path.read_link()? })
        } else {
            metadata.is_file().then(|| Self::File(Version::of(metadata)))
        })
    }
}

impl Entry {
    /// Returns the top of a tree. If `source` is a link, the entry is the link's target.
    pub(crate) fn root(source: &Path, destination: &Path) -> Result<Self> {
        let real = source.canonicalize().map_err(at(source))?;
        let metadata = real.metadata().map_err(at(source))?;
        let kind = Kind::of(&real, &metadata).map_err(at(source))?;
        let kind =
            kind.ok_or_else(|| at(source)(io::Error::other("it is a socket, a pipe or a device")))?;
        Ok(Self {
            source: real,
            destination: destination.to_owned(),
            kind,
            allowed: ALL_PERMISSIONS,
            default_group: metadata.gid(),
        })
    }

    /// Returns the top of a tree, or `None` if the program has removed `source`.
    pub(crate) fn root_unless_removed(source: &Path, destination: &Path) -> Option<Result<Self>> {
        let is_removed = source.try_exists().is_ok_and(|exists| !exists);
        (!is_removed).then(|| Self::root(source, destination))
    }

    pub(crate) fn is_folder(&self) -> bool {
        self.kind == Kind::Folder
    }

    fn child(&self, listed: &DirEntry) -> Result<Option<Self>> {
        let source = listed.path();
        let seen =
            listed.metadata().and_then(|metadata| Ok((Kind::of(&source, &metadata)?, metadata)));
        let Some((Some(kind), metadata)) = unless_deleted(seen).map_err(at(&source))? else {
            return Ok(None);
        };
        // A copy gets the record's group, and no access control list.
        let has_chosen_readers = metadata.mode() & 0o044 == 0o040
            && (metadata.gid() != self.default_group || has_access_list(&source));
        let allowed = if has_chosen_readers { self.allowed & OWNER_ONLY } else { self.allowed };
        let destination = self.destination.join(listed.file_name());
        Ok(Some(Self { source, destination, kind, allowed, default_group: self.default_group }))
    }
}

impl Listing {
    /// Adds `root` and all below it, without following links. `visit` may alter each entry, or leave
    /// it out, and a folder that it leaves out is not entered.
    pub(crate) fn add_tree(
        &mut self,
        root: Entry,
        visit: impl Fn(Entry) -> Result<Option<Entry>> + Sync,
    ) {
        let mut level = vec![root];
        while !level.is_empty() {
            let folders = level.par_iter().filter(|entry| entry.is_folder());
            let found: Vec<_> = folders.flat_map_iter(|folder| children(folder, &visit)).collect();
            self.entries.append(&mut level);
            for entry in found {
                match entry {
                    Ok(entry) => level.push(entry),
                    Err(error) => self.fail(error),
                }
            }
        }
    }

    pub(crate) fn fail(&mut self, error: Error) {
        self.error.get_or_insert(error);
    }
}

fn children(
    folder: &Entry,
    visit: &(impl Fn(Entry) -> Result<Option<Entry>> + Sync),
) -> Vec<Result<Entry>> {
    let listed = fs::read_dir(&folder.source).and_then(Iterator::collect::<io::Result<Vec<_>>>);
    let visited = |listed: &DirEntry| folder.child(listed)?.map_or(Ok(None), visit);
    match unless_deleted(listed) {
        Ok(listed) => listed
            .unwrap_or_default()
            .par_iter()
            .filter_map(|one| visited(one).transpose())
            .collect(),
        Err(error) => vec![Err(at(&folder.source)(error))],
    }
}

/// Turns "not found" into `None`, since a running program may delete a file at any moment.
fn unless_deleted<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}
