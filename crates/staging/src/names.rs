//! Shares the names in one directory among the nodes that copy into it.
//!
//! While they copy, a name belongs to the node that used it first, and another node's file gets its
//! host's name added. That first file may be one that the program deletes later. So each node ends
//! by writing a manifest, and when all are done, one process gives such names to the files that
//! remain.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, RenameFlags, renameat_with};
use rustix::io::Errno;
use serde::{Deserialize, Serialize};

use crate::Result;
use crate::error::at;

/// One node's copies that need attention at the end. Paths are `OsString`s, since they need not be
/// UTF-8.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Manifest {
    pub host: String,
    pub displaced: Vec<Displaced>,
    /// The copies of files that the program has deleted.
    pub deleted: Vec<OsString>,
}

/// A copy that could not have its own name.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Displaced {
    pub path: OsString,
    pub name: OsString,
}

/// The treatment of the copies of files that the program has deleted.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum DeletedFiles {
    Remove,
    Keep,
}

/// The copies that keep their host's name, because other nodes have files with the same names.
#[derive(Debug, PartialEq, Eq)]
pub struct NameClash {
    pub host: String,
    pub count: usize,
    pub example: PathBuf,
}

impl Manifest {
    /// Writes the manifest into `folder` and returns its path, or returns `None` if it is empty.
    pub(crate) fn write(&self, folder: &Path) -> Result<Option<PathBuf>> {
        if self.displaced.is_empty() && self.deleted.is_empty() {
            return Ok(None);
        }
        let path = folder.join(format!(".names-{}.json", self.host.replace('/', "_")));
        let json = serde_json::to_vec(self).map_err(at(&path))?;
        // The manifest may name files in private folders.
        let file = File::options().write(true).create_new(true).mode(0o600).open(&path);
        file.and_then(|mut file| file.write_all(&json)).map_err(at(&path))?;
        Ok(Some(path))
    }

    fn take(path: &Path) -> io::Result<Self> {
        let manifest = serde_json::from_slice(&fs::read(path)?)?;
        fs::remove_file(path).map(|()| manifest)
    }
}

/// Gives displaced copies their own names where those are free, and removes the manifests. No node
/// may be copying any more.
pub fn resolve_names(manifests: &[PathBuf], treatment: DeletedFiles) -> Result<Vec<NameClash>> {
    let manifests: Vec<_> = manifests
        .iter()
        .map(|path| Manifest::take(path).map_err(at(path)))
        .collect::<Result<_>>()?;
    let mut deleted = HashMap::new();
    for Manifest { host, deleted: paths, .. } in &manifests {
        deleted.extend(paths.iter().map(|path| (Path::new(path), host.as_str())));
    }
    if treatment == DeletedFiles::Remove {
        remove_copies(deleted.drain().map(|(path, _)| path.to_owned()).collect());
    }
    let mut clashes = Vec::new();
    for Manifest { host, displaced, .. } in &manifests {
        let mut displaced = Vec::from_iter(displaced);
        // Renaming a folder changes the paths of all that it holds, so those are renamed before it.
        displaced.sort_by_key(|copy| Reverse(&copy.path));
        let mut remaining = Vec::new();
        for copy in displaced {
            if restore_name(copy, &mut deleted).is_err() {
                remaining.push(copy);
            }
        }
        if let Some(copy) = remaining.last() {
            let example = PathBuf::from(&copy.path);
            clashes.push(NameClash { host: host.clone(), count: remaining.len(), example });
        }
    }
    Ok(clashes)
}

/// Gives a copy its own name, unless a file that the program has kept has it. `deleted` maps each
/// copy that may be moved aside to its host.
fn restore_name(copy: &Displaced, deleted: &mut HashMap<&Path, &str>) -> io::Result<()> {
    let path = Path::new(&copy.path);
    let wanted = path.with_file_name(&copy.name);
    // A folder stays where it is, as other nodes may have files in it.
    if let Some(host) = deleted.remove(&*wanted)
        && !is_folder(&wanted)
    {
        claim_name(&wanted, host, |aside| rename_to_new(&wanted, aside))?;
    }
    // Renaming a folder can replace nothing but an empty folder.
    if is_folder(path) { fs::rename(path, &wanted) } else { rename_to_new(path, &wanted) }
}

/// Removes files, links and folders. A folder stays if another node has files in it.
pub(crate) fn remove_copies(mut paths: Vec<PathBuf>) {
    paths.sort_by_key(|path| Reverse(path.as_os_str().len()));
    for path in paths {
        let _ = fs::remove_file(&path).or_else(|_| fs::remove_dir(&path));
    }
}

/// Calls `create` with `out.txt`, `out@HOST.txt`, `out@HOST-2.txt` and so on, and returns the first
/// name that was free.
pub(crate) fn claim_name(
    wanted: &Path,
    host: &str,
    create: impl Fn(&Path) -> io::Result<()>,
) -> io::Result<PathBuf> {
    let mut path = wanted.to_owned();
    let mut number = 0;
    loop {
        match create(&path) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => number += 1,
            created => return created.map(|()| path),
        }
        let mut name = wanted.file_stem().unwrap_or_default().to_owned();
        name.push(if number == 1 { format!("@{host}") } else { format!("@{host}-{number}") });
        if let Some(extension) = wanted.extension() {
            name.extend([".".as_ref(), extension]);
        }
        path.set_file_name(name);
    }
}

/// Renames a file, but fails if `new` exists, also if another host creates it at the same moment.
/// NFS and Lustre lack such a rename, but a hard link does the same.
pub(crate) fn rename_to_new(old: &Path, new: &Path) -> io::Result<()> {
    match renameat_with(CWD, old, CWD, new, RenameFlags::NOREPLACE) {
        Err(Errno::INVAL | Errno::NOSYS | Errno::NOTSUP) => {
            fs::hard_link(old, new).and_then(|()| fs::remove_file(old))
        }
        renamed => Ok(renamed?),
    }
}

fn is_folder(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|found| found.is_dir())
}
