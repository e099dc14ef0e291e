//! Makes symbolic links lead to the same things when scratch is gone.
//!
//! A link to something that is saved leads to its copy. A link to anything else on scratch is
//! replaced with what it names, but only once: later links lead to that copy, so a cycle of links
//! stays a cycle.

use std::collections::{HashMap, VecDeque};
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};

use crate::file::ALL_PERMISSIONS;
use crate::listing::{Entry, Kind, Listing};

/// The folders whose content is in a listing, as a map from real paths to destinations.
#[derive(Default)]
pub(crate) struct Trees(HashMap<PathBuf, PathBuf>);

impl Trees {
    pub(crate) fn add(&mut self, root: &Entry) {
        self.0.insert(root.source.clone(), root.destination.clone());
    }

    /// Returns the real path and the destination of the innermost tree that holds `path`.
    fn innermost_around(&self, path: &Path) -> Option<(&PathBuf, &PathBuf)> {
        path.ancestors().find_map(|folder| self.0.get_key_value(folder))
    }

    fn destination_of(&self, path: &Path) -> Option<PathBuf> {
        let (root, destination) = self.innermost_around(path)?;
        Some(destination.iter().chain(path.strip_prefix(root).ok()?).collect())
    }

    /// Returns whether a link that leads to `real` can be copied with its target unchanged.
    fn is_portable(&self, link: &Entry, target: &Path, real: &Path) -> bool {
        let folder = link.source.parent().unwrap_or(&link.source);
        self.innermost_around(folder).is_some_and(|(root, _)| {
            let depth = folder.iter().count() - root.iter().count();
            stays_inside(target, depth) && real.starts_with(root)
        })
    }

    /// Rewrites or replaces the links in `listing`. `scratch` is the real path of the directory
    /// that will be removed.
    pub(crate) fn resolve_links(&mut self, listing: &mut Listing, scratch: &Path) {
        let mut links = VecDeque::from(take_links(listing, 0));
        while let Some((link, target)) = links.pop_front() {
            let target = match link.source.canonicalize() {
                Err(_) => target,
                Ok(real) if self.is_portable(&link, &target, &real) => target,
                Ok(real) if let Some(copy) = self.destination_of(&real) => {
                    path_between(&link.destination, &copy)
                }
                Ok(real)
                    if real.starts_with(scratch)
                        && real != scratch
                        && let Ok(root) = Entry::root(&real, &link.destination) =>
                {
                    let allowed = link.allowed & allowed_below(&real, scratch);
                    let known = listing.entries.len();
                    self.add_in_place_of_link(Entry { allowed, ..root }, listing);
                    links.extend(take_links(listing, known));
                    continue;
                }
                Ok(_) if target.is_absolute() && !passes_through(&target, scratch) => target,
                Ok(real) => real,
            };
            listing.entries.push(Entry { kind: Kind::Link { target }, ..link });
        }
    }

    fn add_in_place_of_link(&mut self, root: Entry, listing: &mut Listing) {
        // A file that several links name becomes one copy with hard links, as its version is the same.
        if root.is_folder() {
            self.add(&root);
        }
        listing.add_tree(root, |mut entry| {
            // An earlier link may have led to a folder inside this one.
            if self.0.contains_key(&entry.source) {
                entry.kind = Kind::Link { target: entry.source.clone() };
            }
            Ok(Some(entry))
        });
    }
}

/// Takes the links from position `first` on out of a listing, each with its target. They are sorted,
/// so that the same link gets the copy in every pass.
fn take_links(listing: &mut Listing, first: usize) -> Vec<(Entry, PathBuf)> {
    let mut links = Vec::new();
    for entry in listing.entries.split_off(first) {
        match entry.kind.clone() {
            Kind::Link { target } => links.push((entry, target)),
            _ => listing.entries.push(entry),
        }
    }
    links.sort_by(|(one, _), (other, _)| one.destination.cmp(&other.destination));
    links
}

fn passes_through(target: &Path, scratch: &Path) -> bool {
    let mut folders = target.ancestors().skip(1);
    folders.any(|folder| folder.canonicalize().is_ok_and(|real| real.starts_with(scratch)))
}

/// Returns the permissions that a copy of `path` may have outside the folders that hide it on
/// scratch.
fn allowed_below(path: &Path, scratch: &Path) -> u32 {
    let mut allowed = ALL_PERMISSIONS;
    for folder in path.ancestors().skip(1).take_while(|&folder| folder != scratch) {
        let mode = folder.metadata().map_or(0, |folder| folder.mode());
        for (search, class) in [(0o010, 0o070), (0o001, 0o007)] {
            if mode & search == 0 {
                allowed &= !class;
            }
        }
    }
    allowed
}

/// Returns the relative target that makes a link at `link` lead to `path`.
pub(crate) fn path_between(link: &Path, path: &Path) -> PathBuf {
    let folder = link.parent().unwrap_or(link);
    let common = folder.iter().zip(path).take_while(|(one, other)| one == other).count();
    let up = folder.iter().skip(common).map(|_| "..".as_ref());
    let target: PathBuf = up.chain(path.iter().skip(common)).collect();
    if target.as_os_str().is_empty() { ".".into() } else { target }
}

/// Returns whether the target of a link that lies `depth` folders below a tree's root stays inside
/// the tree, so that it means the same in a copy.
pub(crate) fn stays_inside(target: &Path, depth: usize) -> bool {
    let step = |depth: usize, part| match part {
        Component::Normal(_) => Some(depth + 1),
        Component::CurDir => Some(depth),
        Component::ParentDir => depth.checked_sub(1),
        Component::RootDir | Component::Prefix(_) => None,
    };
    target.components().try_fold(depth, step).is_some()
}
