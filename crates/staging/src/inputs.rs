//! Copies inputs to scratch.

use std::collections::HashMap;
use std::fs::{self, DirBuilder, DirEntry, Metadata};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, symlink};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use rankwise_linux::is_open_to_others;
use rayon::prelude::*;

use crate::error::at;
use crate::file::{ALL_PERMISSIONS, Digest, OWNER_ONLY, Source};
use crate::links::{path_between, stays_inside};
use crate::pool::in_parallel;
use crate::snapshot::Version;
use crate::{Baseline, Interrupt, Result};

/// Fills `{input}`.
pub struct Inputs<'a> {
    folder: PathBuf,
    excluded: Vec<PathBuf>,
    /// A tree in which links stand in for files and directories.
    snapshot: Option<PathBuf>,
    interrupt: &'a Interrupt,
    /// The digest of each copy, by its path.
    digests: Mutex<HashMap<PathBuf, Digest>>,
    /// The first copy of each original that has several hard links. Later copies link to it.
    linked: Mutex<HashMap<Version, FirstCopy>>,
}

/// An input is public if everyone who can read the record can also reach the original.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Visibility {
    Public,
    Private,
}

/// The path and the digest of a copy. The lock is held while the copy is being made.
type FirstCopy = Arc<Mutex<Option<(PathBuf, Digest)>>>;

impl<'a> Inputs<'a> {
    /// Prepares to fill `folder`. The `excluded` directories are not copied, whichever input holds
    /// them.
    pub fn new(folder: &Path, excluded: &[&Path], interrupt: &'a Interrupt) -> Result<Self> {
        Ok(Self {
            folder: folder.canonicalize().map_err(at(folder))?,
            excluded: excluded.iter().filter_map(|path| path.canonicalize().ok()).collect(),
            snapshot: None,
            interrupt,
            digests: Mutex::default(),
            linked: Mutex::default(),
        })
    }

    /// Has the absolute links in a snapshot of code copied as the originals that they stand for.
    pub fn with_snapshot(self, snapshot: Option<&Path>) -> Self {
        Self { snapshot: snapshot.and_then(|folder| folder.canonicalize().ok()), ..self }
    }

    /// Copies a file or a tree.
    ///
    /// If `input` is a symbolic link, its target is copied. Links inside it stay links, to the same
    /// targets or to their copies.
    pub fn copy(&self, input: &Path, visibility: Visibility) -> Result<()> {
        let allowed = if visibility == Visibility::Public { ALL_PERMISSIONS } else { OWNER_ONLY };
        let real = input.canonicalize().map_err(at(input))?;
        let name = input.file_name().or(real.file_name()).unwrap_or("input".as_ref());
        let copy = self.folder.join(name);
        if real.is_dir() {
            in_parallel(|| self.copy_tree(&real, &real, &copy, allowed))
        } else if real.is_file() {
            self.copy_file(&real, copy, allowed)
        } else {
            Err(at(input)(io::Error::other("it is neither a file nor a directory")))
        }
    }

    /// Records what the folder holds now, whoever put it there. The program must not have started.
    pub fn finish(self) -> Result<Baseline> {
        let digests = self.digests.into_inner().unwrap_or_else(PoisonError::into_inner);
        in_parallel(|| Baseline::take(self.folder, digests, self.interrupt))
    }

    /// Copies `from`, which is a folder in the input `root`. The `allowed` permissions limit only
    /// the folder's own copy, since a closed folder hides its files too.
    fn copy_tree(&self, root: &Path, from: &Path, to: &Path, allowed: u32) -> Result<()> {
        let metadata = from.metadata().map_err(at(from))?;
        let mode = metadata.mode() & allowed & allowed_for_copy(&metadata) | OWNER_ONLY;
        DirBuilder::new().mode(mode).create(to).map_err(at(to))?;
        let entries: Vec<DirEntry> =
            fs::read_dir(from).and_then(Iterator::collect).map_err(at(from))?;
        // Threads that create files in one directory wait for each other, so each gets a chunk.
        entries.par_chunks(16).try_for_each(|entries| {
            let mut folders = Vec::new();
            for entry in entries {
                let mut original = entry.path();
                let copy = to.join(entry.file_name());
                self.interrupt.check().map_err(at(&original))?;
                let mut kind = entry.file_type().map_err(at(&original))?;
                if kind.is_symlink()
                    && self.snapshot.as_ref().is_some_and(|folder| original.starts_with(folder))
                    && let Some(target) = original.read_link().ok().filter(|it| it.is_absolute())
                    && let Ok(metadata) = target.symlink_metadata()
                    && !metadata.is_symlink()
                {
                    kind = metadata.file_type();
                    original = target;
                }
                if kind.is_file() {
                    self.copy_file(&original, copy, ALL_PERMISSIONS)?;
                } else if kind.is_symlink() {
                    let target = self.target_of_copy(root, &original).map_err(at(&original))?;
                    symlink(target, &copy).map_err(at(&copy))?;
                } else if kind.is_dir() && !self.excluded.contains(&original) {
                    folders.push((original, copy));
                }
            }
            folders.par_iter().try_for_each(|(from, to)| {
                let root = if from.starts_with(root) { root } else { from };
                self.copy_tree(root, from, to, ALL_PERMISSIONS)
            })
        })
    }

    /// Returns the target for the copy of a link. A link to something in the same input must lead
    /// to the copy of that, or a write would alter the original.
    fn target_of_copy(&self, root: &Path, link: &Path) -> io::Result<PathBuf> {
        let target = link.read_link()?;
        let folder = link.parent().unwrap_or(root);
        if stays_inside(&target, folder.iter().count() - root.iter().count()) {
            return Ok(target);
        }
        let is_copied = |real: &Path| {
            let is_excluded = |folder: &PathBuf| {
                folder != root && folder.starts_with(root) && real.starts_with(folder)
            };
            real.starts_with(root) && !self.excluded.iter().any(is_excluded)
        };
        Ok(match link.canonicalize() {
            Ok(real) if is_copied(&real) => path_between(link, &real),
            _ => folder.join(target),
        })
    }

    fn copy_file(&self, from: &Path, to: PathBuf, allowed: u32) -> Result<()> {
        let source = Source::open(from).map_err(at(from))?;
        let allowed = allowed & allowed_for_copy(&source.metadata);
        let digest = if source.metadata.nlink() > 1 {
            self.link_or_copy(&source, &to, allowed)
        } else {
            source.copy_to(&to, allowed, self.interrupt)
        };
        let digest = digest.map_err(at(&to))?;
        lock(&self.digests).insert(to, digest);
        Ok(())
    }

    fn link_or_copy(&self, source: &Source, to: &Path, allowed: u32) -> io::Result<Digest> {
        let first =
            Arc::clone(lock(&self.linked).entry(Version::of(&source.metadata)).or_default());
        let mut first = lock(&first);
        // Some file systems have no hard links, and the others limit their number.
        if let Some((path, digest)) = &*first
            && fs::hard_link(path, to).is_ok()
        {
            return Ok(*digest);
        }
        let digest = source.copy_to(to, allowed, self.interrupt)?;
        *first = Some((to.to_owned(), digest));
        Ok(digest)
    }
}

/// Returns the permissions that a copy may have. It has another group and no access control list,
/// so it is either public or its owner's alone.
fn allowed_for_copy(original: &Metadata) -> u32 {
    if is_open_to_others(original) { ALL_PERMISSIONS } else { OWNER_ONLY }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
