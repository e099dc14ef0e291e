//! Keeps the record up to date with what the program writes on one node's scratch.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use crate::error::at;
use crate::links::Trees;
use crate::listing::{Entry, Listing};
use crate::names::{Displaced, Manifest, remove_copies};
use crate::pass::{Content, Copies, Destinations, Pass};
use crate::pool::in_parallel;
use crate::scratch::{SHARED_MARK, open_to_owner};
use crate::snapshot::{Phase, Trust};
use crate::{Baseline, Error, Interrupt, Result, ScratchDir};

/// If a file changes in this many passes after the program's end, something is still writing it.
const MAX_VERIFY_PASSES: usize = 3;

/// Copies one node's output, and the inputs that it has changed, from scratch into the record.
pub struct Mirror<'a> {
    scratch: PathBuf,
    baseline: Baseline,
    destinations: Destinations,
    host: String,
    interrupt: &'a Interrupt,
    copies: Copies,
}

impl<'a> Mirror<'a> {
    pub fn new(
        scratch: &Path,
        baseline: Baseline,
        destinations: Destinations,
        host: &str,
        interrupt: &'a Interrupt,
    ) -> Self {
        let scratch = scratch.canonicalize().unwrap_or_else(|_| scratch.to_owned());
        Self {
            scratch,
            baseline,
            destinations,
            host: host.to_owned(),
            interrupt,
            copies: Copies::new(),
        }
    }

    /// Copies what is new or has changed, while the program runs. An error names the first file
    /// that could not be copied, and the others were still tried.
    pub fn copy_changes(&mut self) -> Result<()> {
        self.pass(Phase::Running).map(drop)
    }

    /// Copies the rest once nothing writes any more, and makes sure that the storage has every
    /// byte. Scratch may be removed only if this succeeds.
    pub fn finish(&mut self) -> Result<()> {
        // The job may be killed at any moment, so what is missing comes before what is doubtful.
        // Whatever fails here is tried again below.
        let rescued = self.pass(Phase::Rescue);
        if rescued.is_err_and(|error| error.problem.kind() == ErrorKind::PermissionDenied) {
            let _ = open_to_owner(&self.scratch);
        }
        let mut passes = 1;
        while let Some(copied) = self.pass(Phase::Verify)? {
            if passes == MAX_VERIFY_PASSES {
                return Err(at(&copied)(io::Error::other("a process is still writing to it")));
            }
            passes += 1;
        }
        self.flush()
    }

    /// Returns how much [`Self::finish`] will have to read even if nothing more is written.
    pub fn bytes_to_verify(&self) -> u64 {
        let copied = self.copies.values().filter_map(|copy| match copy.content {
            Content::File { original, .. } if !copy.is_deleted => Some(original),
            _ => None,
        });
        let doubtful =
            copied.chain(self.baseline.snapshots()).filter(|file| file.trust != Trust::Conclusive);
        let by_file: HashMap<_, _> =
            doubtful.map(|file| (file.version, file.digest.bytes_read)).collect();
        by_file.values().sum()
    }

    /// Returns the number of files and links under `{input}` that have been saved.
    pub fn changed_inputs(&self) -> usize {
        let saved = self.copies.values().filter(|copy| !copy.is_deleted && !copy.is_folder());
        saved.filter(|copy| copy.path.starts_with(&self.destinations.changed_input)).count()
    }

    /// Writes a file for [`resolve_names`](crate::settle_names) into `folder`, if one is needed.
    pub fn write_manifest(&self, folder: &Path) -> Result<Option<PathBuf>> {
        let mut manifest = Manifest { host: self.host.clone(), ..Manifest::default() };
        for (destination, copy) in &self.copies {
            let name = destination.file_name().unwrap_or_default();
            if copy.is_deleted {
                manifest.deleted.push(copy.path.clone().into());
            } else if copy.path.file_name() != Some(name) {
                manifest
                    .displaced
                    .push(Displaced { path: copy.path.clone().into(), name: name.into() });
            }
        }
        manifest.write(folder)
    }

    /// Runs one pass, and returns one of the files that were copied, if any was.
    fn pass(&mut self, phase: Phase) -> Result<Option<PathBuf>> {
        let copied = self.try_pass(phase);
        let is_full = |error: &Error| {
            matches!(error.problem.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded)
        };
        if !copied.as_ref().is_err_and(is_full) {
            return copied;
        }
        // The old checkpoints of a program that rotates them must not keep the newest one out.
        let deleted = self.copies.extract_if(|_, copy| copy.is_deleted);
        let deleted: Vec<_> = deleted.map(|(_, copy)| copy.path).collect();
        if deleted.is_empty() {
            return copied;
        }
        remove_copies(deleted);
        self.try_pass(phase)
    }

    fn try_pass(&mut self, phase: Phase) -> Result<Option<PathBuf>> {
        in_parallel(|| {
            let Listing { entries, error } = self.list(phase);
            let pass = Pass::new(phase, &self.destinations, &self.host, self.interrupt);
            let copied = pass.run(entries, &mut self.copies);
            error.map_or(copied, Err)
        })
    }

    /// Lists all that belongs in the record.
    fn list(&self, phase: Phase) -> Listing {
        let mut listing = Listing::default();
        let mut trees = Trees::default();
        if let Err(error) = self.list_siblings(&mut listing, &mut trees) {
            listing.fail(error);
        }
        let source = ScratchDir::output_in(&self.scratch);
        // If all of scratch is gone, listing the siblings has already failed.
        let output = self.destinations.output.as_ref();
        match output.and_then(|output| Entry::root_unless_removed(&source, output)) {
            Some(Ok(root)) => {
                trees.add(&root);
                listing.add_tree(root, |entry| Ok(Some(entry)));
            }
            Some(Err(error)) => listing.fail(error),
            None => {}
        }
        // `{input}` is not among the trees yet, so the output gets its own copy of any input that it
        // links to.
        trees.resolve_links(&mut listing, &self.scratch);
        match self.baseline.root(&self.destinations.changed_input) {
            Some(Ok(root)) => {
                trees.add(&root);
                let mut changes = self.baseline.changes(root, phase, self.interrupt);
                trees.resolve_links(&mut changes, &self.scratch);
                listing.entries.append(&mut changes.entries);
                listing.error = listing.error.or(changes.error);
            }
            Some(Err(error)) => listing.fail(error),
            None => {}
        }
        listing
    }

    /// Lists what lies beside `{output}`, where a program writes if it takes that for a prefix.
    fn list_siblings(&self, listing: &mut Listing, trees: &mut Trees) -> Result<()> {
        let own = [
            ScratchDir::input_in(&self.scratch),
            ScratchDir::output_in(&self.scratch),
            self.scratch.join(SHARED_MARK),
        ];
        let root = Entry::root(&self.scratch, &self.destinations.siblings)?;
        listing.add_tree(root, |entry| Ok((!own.contains(&entry.source)).then_some(entry)));
        listing.entries.retain(|entry| entry.source != self.scratch);
        for entry in &listing.entries {
            if entry.is_folder() && entry.source.parent() == Some(&self.scratch) {
                trees.add(entry);
            }
        }
        Ok(())
    }

    /// Waits until the record's file system has written the copies.
    fn flush(&self) -> Result<()> {
        let is_root = |path: &Path| self.destinations.iter().any(|root| root == path);
        for folder in self.destinations.iter().chain([&*self.destinations.siblings]) {
            if self.copies.keys().any(|path| path.parent() == Some(folder) && !is_root(path)) {
                let opened = File::open(folder).map_err(at(folder))?;
                rustix::fs::syncfs(opened).map_err(at(folder))?;
            }
        }
        Ok(())
    }
}
