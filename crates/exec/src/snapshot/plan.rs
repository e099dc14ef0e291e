//! Decides which of the user's files a snapshot copies, links to, or leaves out.

use std::collections::{BTreeMap, HashSet};
use std::fs::{self, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use rankwise_jobs::SnapshotPaths;
use rankwise_record::{DEFAULT_FOLDER, JobRecord};

use super::inventory::{Inventory, is_of_runs};
use super::references::References;
use crate::batch::code_version::is_installation;
use crate::error::{Error, Result, at_path};

const MAX_ENTRIES: usize = 50_000;
const MAX_MIB: u64 = 1024;
/// Of a larger directory outside the project, only what the job mentions is linked. A larger one that
/// git ignores stays one link, even if the command names a file in it.
const MAX_NEIGHBOURS: usize = 1000;
/// The snapshot gets its own of these.
const LEFT_OUT: [&str; 2] = [".git", "__pycache__"];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Entry {
    Folder,
    Copy { bytes: u64 },
    Link,
}

/// What the snapshot has for each of the user's paths. A folder comes before what is in it.
pub(super) type Plan = BTreeMap<PathBuf, Entry>;

struct Planner<'a> {
    paths: &'a SnapshotPaths,
    inventory: &'a Inventory,
    references: &'a References,
    /// The record's directory, without links in its path.
    record_path: PathBuf,
    record: &'a JobRecord,
    /// The code that the command names is copied even from a directory that git ignores.
    named: HashSet<PathBuf>,
    /// The directories that must be folders of the snapshot, although they may hold no code.
    on_the_way: HashSet<PathBuf>,
}

pub(super) fn plan(
    paths: &SnapshotPaths,
    here: &Path,
    record: &JobRecord,
    inventory: &Inventory,
    references: &References,
) -> Result<Plan> {
    let record_path = record.directory().canonicalize().map_err(at_path(record.directory()))?;
    let in_project = |path: &PathBuf| own_file(paths, path).filter(|_| !record.owns(path));
    let is_among_data = |file: &Path| {
        let folders = file.ancestors().skip(1).take_while(|&folder| folder != paths.project);
        folders.filter(|&folder| !inventory.code_folders.contains(folder)).any(|folder| {
            fs::read_dir(folder).is_ok_and(|mut entries| entries.nth(MAX_NEIGHBOURS).is_some())
        })
    };
    let named = references.programs.iter().chain(&references.scripts).filter_map(in_project);
    let named: HashSet<_> = named.filter(|file| file.is_file() && !is_among_data(file)).collect();
    // From a working directory that was a link, `..` would lead to the user's own files.
    let workdirs = references.workdirs.iter().filter_map(in_project).collect_vec();
    let ends = named.iter().filter_map(|file| file.parent());
    let ends = ends.chain(workdirs.iter().map(PathBuf::as_path)).chain([here]);
    let on_the_way = ends.flat_map(Path::ancestors).map(Path::to_owned).collect();

    let planner = Planner { paths, inventory, references, record_path, record, named, on_the_way };
    let mut plan = Plan::new();
    let mut folders = vec![paths.top.clone()];
    while let Some(folder) = folders.pop() {
        for path in planner.candidates_in(&folder)? {
            // A file may vanish meanwhile.
            let Ok(metadata) = path.symlink_metadata() else { continue };
            let Some(entry) = planner.entry(&path, &metadata) else { continue };
            if entry == Entry::Folder {
                folders.push(path.clone());
            }
            plan.insert(path, entry);
            if plan.len() > MAX_ENTRIES {
                let limit = format!("{MAX_ENTRIES} files and links");
                return Err(too_large(&plan, paths, &limit, |_| 1));
            }
        }
    }
    if plan.values().map(Entry::bytes).sum::<u64>() > MAX_MIB << 20 {
        return Err(too_large(&plan, paths, &format!("{MAX_MIB} MiB"), Entry::bytes));
    }
    Ok(plan)
}

/// Returns the real path of a file in the project, unless it belongs to an installed package.
pub(super) fn own_file(paths: &SnapshotPaths, file: &Path) -> Option<PathBuf> {
    let real = file.canonicalize().ok().filter(|real| real.starts_with(&paths.project))?;
    let is_installed = real.ancestors().take_while(|&it| it != paths.project).any(is_installation);
    (!is_installed).then_some(real)
}

pub(super) fn is_left_out(path: &Path) -> bool {
    LEFT_OUT.iter().any(|name| path.ends_with(name))
}

impl Entry {
    pub(super) fn bytes(&self) -> u64 {
        if let Self::Copy { bytes } = self { *bytes } else { 0 }
    }
}

impl Planner<'_> {
    fn candidates_in(&self, folder: &Path) -> Result<Vec<PathBuf>> {
        let listing = fs::read_dir(folder);
        if folder.starts_with(&self.paths.project) {
            let entries = listing.and_then(|entries| entries.map_ok(|it| it.path()).try_collect());
            return entries.map_err(at_path(folder));
        }
        // A directory above the project need not be readable.
        let mut entries = listing.into_iter().flatten().flatten().map(|it| it.path()).collect_vec();
        if entries.len() > MAX_NEIGHBOURS {
            entries.retain(|path| self.is_mentioned(path));
        }
        let towards_project = self.paths.project.ancestors().find(|it| it.parent() == Some(folder));
        Ok(entries.into_iter().chain(towards_project.map(Path::to_owned)).unique().collect())
    }

    fn is_mentioned(&self, path: &Path) -> bool {
        path.file_name().is_some_and(|name| self.references.mentions(name))
    }

    fn entry(&self, path: &Path, metadata: &Metadata) -> Option<Entry> {
        let in_record =
            path.strip_prefix(&self.record_path).map(|it| self.record.directory().join(it));
        if is_left_out(path) || in_record.is_ok_and(|path| self.record.owns(&path)) {
            None
        } else if metadata.is_dir() {
            self.directory(path, metadata)
        } else if self.named.contains(path)
            || path.starts_with(&self.paths.project) && self.inventory.is_copied(path, metadata)
        {
            Some(Entry::Copy { bytes: metadata.len() })
        } else {
            Some(Entry::Link)
        }
    }

    /// A link to a directory with snapshots in it would make a cycle, in which a program that
    /// searches the project, such as Python's `glob("**")`, would never finish.
    fn directory(&self, path: &Path, metadata: &Metadata) -> Option<Entry> {
        let holds_this_record = self.record_path.starts_with(path);
        // Looking into other users' directories would make an automounter mount them all.
        let is_own = metadata.uid() == rustix::process::geteuid().as_raw();
        if self.on_the_way.contains(path) || self.inventory.code_folders.contains(path) {
            Some(Entry::Folder)
        } else if is_own && is_of_runs(path) && !self.is_mentioned(path) {
            None
        } else if holds_this_record || is_own && path.join(DEFAULT_FOLDER).exists() {
            Some(Entry::Folder)
        } else {
            Some(Entry::Link)
        }
    }
}

/// Names the part of the project that has the largest `weight`.
fn too_large(
    plan: &Plan,
    paths: &SnapshotPaths,
    limit: &str,
    weight: impl Fn(&Entry) -> u64,
) -> Error {
    let parts = plan.iter().filter_map(|(path, entry)| {
        Some((path.strip_prefix(&paths.project).ok()?.iter().next()?, weight(entry)))
    });
    let heaviest = parts.into_grouping_map().sum().into_iter().max_by_key(|&(_, sum)| sum);
    let part = paths.project.join(heaviest.map(|(name, _)| name).unwrap_or_default());
    Error::Refused(format!(
        "the snapshot would have more than {limit}, and its largest part is {}. Keep data in a \
         directory that .gitignore lists, so that it is linked and not copied, or set snapshot = \
         false",
        part.display()
    ))
}
