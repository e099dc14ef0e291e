//! Keeps the summary of a run that has ended, so that a list need not read its tasks again.
//!
//! Nothing else reads this file, and it can be deleted at any time.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::error::Error;
use crate::exchange::replace;
use crate::layout::{BATCHES_FOLDER, ENTRIES_FOLDER, TASKS_FOLDER};
use crate::lines::names_in;

const SUMMARY_FILE: &str = "summary.json";
/// The name of a draft of that file starts like this too.
const SUMMARY_STEM: &str = "summary.";

/// Changes whenever a run that has ended goes on, since a record only grows. It counts files and reads
/// no times, which are coarse and cached on a network file system, and which a copy does not keep.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Generation {
    /// Another release may summarize the same run differently.
    release: String,
    /// The batches of a job with its revisions and cancellations, or the entries of another run.
    files: usize,
    attempts: usize,
}

#[derive(Serialize, Deserialize)]
struct Stored<T> {
    generation: Generation,
    summary: T,
}

/// A run's cache, as of the moment at which it was opened. Open it before reading the run.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct SummaryCache {
    /// No file in this folder is the user's, and it is as private as the job.
    folder: PathBuf,
    generation: Generation,
}

impl SummaryCache {
    pub fn open(directory: &Path, is_job: bool) -> Result<Self, Error> {
        let folder = directory.join(if is_job { BATCHES_FOLDER } else { ENTRIES_FOLDER });
        // PBS delivers a job's log only after its end.
        let counts = |name: &&String| !name.starts_with(SUMMARY_STEM) && !name.ends_with(".OU");
        let generation = Generation {
            release: env!("CARGO_PKG_VERSION").to_owned(),
            files: names_in(&folder)?.iter().filter(counts).count(),
            attempts: if is_job { names_in(&directory.join(TASKS_FOLDER))?.len() } else { 0 },
        };
        Ok(Self { folder, generation })
    }

    /// Returns the summary, unless the run has gone on since it was stored.
    pub fn read<T: DeserializeOwned>(&self) -> Option<T> {
        let stored: Stored<T> =
            serde_json::from_slice(&fs::read(self.folder.join(SUMMARY_FILE)).ok()?).ok()?;
        (stored.generation == self.generation).then_some(stored.summary)
    }

    /// Stores a summary, unless the run is another user's. A failure only makes the next list slower.
    pub fn write(&self, summary: &impl Serialize) {
        let user = rustix::process::geteuid().as_raw();
        if self.folder.metadata().is_ok_and(|folder| folder.uid() == user) {
            let stored = Stored { generation: self.generation.clone(), summary };
            if let Err(error) = replace(&self.folder.join(SUMMARY_FILE), &stored) {
                log::debug!("the summary was not stored: {error}");
            }
        }
    }
}
