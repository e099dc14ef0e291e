//! The files of entries of a run, or of an attempt.

use std::collections::{BTreeSet, HashSet};
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use rankwise_model::finding::{Code, Entity, Finding, Severity};
use rankwise_model::run::{Entry, Run};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::error::{Error, at};
use crate::exchange;
use crate::header::header;
use crate::layout::{ENTRIES_FOLDER, SAMPLES_EXTENSION, SNAPSHOT_EXTENSION};
use crate::lines::{self, Line, names_in};

const MERGED_FILE: &str = "entries.jsonl";
/// Samples beyond this size stay in their own files, and are not read for an overview.
const MAX_SMALL_SAMPLES_BYTES: u64 = 4 << 20;

/// The files of samples to read. A writer that has ended has also left a summary of its samples.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Samples {
    All,
    /// Only the samples of writers that have not ended.
    Unsummarized,
    /// All samples if they are small, and otherwise only the unsummarized ones.
    IfFew,
    None,
}

/// The entries in the directory of a run or of an attempt.
pub struct Entries<'a>(pub &'a Path);

#[derive(Default)]
pub(crate) struct Files {
    pub entries: Vec<PathBuf>,
    pub samples: Vec<PathBuf>,
    pub snapshots: Vec<PathBuf>,
}

/// Reads the run in `directory`, with all its samples.
pub fn read(directory: &Path) -> Result<Run, Error> {
    let mut run = Run::new(header(directory)?);
    Entries(directory).read(Samples::All, |entry| run.add(entry))?;
    Ok(run)
}

fn announcement_file(topic: &str) -> String {
    format!("{}.announcement", topic.replace('/', "_"))
}

impl Entries<'_> {
    pub(crate) fn files(&self) -> Result<Files, Error> {
        let folder = self.0.join(ENTRIES_FOLDER);
        let mut names = names_in(&folder)?;
        names.sort();
        let mut files = Files::default();
        for name in names {
            if name.ends_with(SAMPLES_EXTENSION) {
                files.samples.push(folder.join(name));
            } else if name.ends_with(".jsonl") {
                files.entries.push(folder.join(name));
            } else if name.ends_with(SNAPSHOT_EXTENSION) {
                files.snapshots.push(folder.join(name));
            }
        }
        let merged = self.0.join(MERGED_FILE);
        if merged.exists() {
            files.entries = vec![merged];
        }
        Ok(files)
    }

    /// Leaves a message for the other ranks that record here.
    pub fn announce(&self, topic: &str, message: &impl Serialize) -> Result<(), Error> {
        exchange::replace(&self.0.join(ENTRIES_FOLDER).join(announcement_file(topic)), message)
    }

    /// Returns the message that a rank has left. Listing the folder makes NFS look for it anew.
    pub fn announcement<T: DeserializeOwned>(&self, topic: &str) -> Option<T> {
        let folder = self.0.join(ENTRIES_FOLDER);
        let wanted = announcement_file(topic);
        let name = names_in(&folder).ok()?.into_iter().find(|name| *name == wanted)?;
        exchange::read(&folder.join(name))
    }

    /// Returns the file of each process that has recorded here.
    pub fn writers(&self) -> Vec<PathBuf> {
        self.files().unwrap_or_default().entries
    }

    /// Returns whether one of those files was written on this host.
    pub fn is_of_this_host(writer: &Path) -> bool {
        let host = writer.file_name().and_then(|name| Some(name.to_str()?.rsplit_once('-')?.0));
        host == Some(&rankwise_linux::host_name().replace('/', "_"))
    }

    pub fn file_count(&self) -> usize {
        self.0.join(ENTRIES_FOLDER).read_dir().map_or(0, Iterator::count)
    }

    /// Calls `each` for every entry, and for a finding about any lines that cannot be read. Returns
    /// the number of writers that did not end.
    pub fn read(&self, wanted: Samples, mut each: impl FnMut(Entry)) -> Result<usize, Error> {
        let Files { entries, mut samples, snapshots } = self.files()?;
        let mut unsummarized = Vec::new();
        let mut skipped_kinds = BTreeSet::new();
        // A rank's final profile comes before a snapshot that it has not yet removed.
        let mut profiles = HashSet::new();
        let mut each = |entry| match &entry {
            Entry::Profile(it) if !profiles.insert((it.step, it.rank, it.started)) => {}
            _ => each(entry),
        };
        for path in entries {
            let mut has_ended = false;
            read_file(&path, &mut skipped_kinds, &mut |entry| {
                has_ended |= matches!(entry, Entry::End(_));
                each(entry);
            })?;
            if !has_ended {
                unsummarized.push(path.with_extension(SAMPLES_EXTENSION));
            }
        }
        for path in snapshots {
            // A rank that ends removes its snapshot, and then its entries have the profile.
            if let Err(error) = read_file(&path, &mut skipped_kinds, &mut each)
                && path.exists()
            {
                return Err(error);
            }
        }
        match wanted {
            Samples::All => {}
            Samples::IfFew if are_small(&samples) => {}
            Samples::IfFew | Samples::Unsummarized => {
                unsummarized.sort();
                samples.retain(|file| unsummarized.binary_search(file).is_ok());
            }
            Samples::None => samples.clear(),
        }
        for path in &samples {
            read_file(path, &mut skipped_kinds, &mut each)?;
        }
        if !skipped_kinds.is_empty() {
            each(Entry::Finding(newer_record(skipped_kinds)));
        }
        Ok(unsummarized.len())
    }

    /// Joins the small files into one, since the file systems of clusters limit the number of
    /// files. The parts are removed only when the whole is in place.
    pub fn merge_files(&self) -> Result<(), Error> {
        let folder = self.0.join(ENTRIES_FOLDER);
        let merged = self.0.join(MERGED_FILE);
        let draft = folder.join("merged");
        let Files { entries: mut parts, samples, .. } = self.files()?;
        if are_small(&samples) {
            parts.extend(samples);
        }
        let join = || {
            let mut whole = File::create(&draft)?;
            for part in &parts {
                io::copy(&mut File::open(part)?, &mut whole)?;
                // A part that was cut off must not take the next one's first line with it.
                whole.write_all(b"\n")?;
            }
            whole.sync_data().and_then(|()| fs::rename(&draft, &merged))
        };
        if !parts.is_empty() && !merged.exists() {
            join().inspect_err(|_| drop(fs::remove_file(&draft))).map_err(at(&merged))?;
            for part in &parts {
                fs::remove_file(part).map_err(at(part))?;
            }
            let _ = fs::remove_dir(folder);
        }
        Ok(())
    }
}

fn are_small(files: &[PathBuf]) -> bool {
    let mut bytes = 0;
    for file in files {
        bytes += file.metadata().map_or(0, |file| file.len());
        if bytes > MAX_SMALL_SAMPLES_BYTES {
            return false;
        }
    }
    true
}

fn newer_record(skipped_kinds: BTreeSet<String>) -> Finding {
    // An entry of a new kind only adds to a run, but one of a known kind would be missed.
    let is_missed = skipped_kinds.iter().any(|kind| Entry::KINDS.contains(&kind.as_str()));
    let kinds = Vec::from_iter(skipped_kinds).join(", ");
    Finding::new(
        if is_missed { Severity::Warning } else { Severity::Info },
        Code::NewerRecord,
        Entity::Record,
        format!("a later release of rankwise wrote entries that this release skips ({kinds})"),
        "To see them, read the run with that release. Its version is in run.json.",
    )
}

fn read_file(
    path: &Path,
    skipped_kinds: &mut BTreeSet<String>,
    each: &mut dyn FnMut(Entry),
) -> Result<(), Error> {
    let mut damaged = 0;
    let mut first_damaged = None;
    let add = |line| match line {
        Line::Read(entry) => each(entry),
        Line::Newer(line) => {
            for error in line.errors() {
                each(Entry::Finding(error));
            }
            skipped_kinds.insert(line.kind);
        }
        Line::Damaged(number) => {
            damaged += 1;
            first_damaged.get_or_insert(number);
        }
    };
    File::open(path).and_then(|file| lines::read_all(file, add)).map_err(at(path))?;
    if let Some(first) = first_damaged {
        let message = match damaged {
            1 => format!("line {first} cannot be read"),
            _ => format!("{damaged} lines cannot be read, starting with line {first}"),
        };
        each(Entry::Finding(Finding::new(
            Severity::Warning,
            Code::DamagedRecord,
            Entity::File { path: path.display().to_string(), line: None },
            message,
            "The other lines are intact. A job that is killed while it writes can cut off its \
             last line.",
        )));
    }
    Ok(())
}
