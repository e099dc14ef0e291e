//! The run directory: plain files that are safe on a parallel file system.
//!
//! ```text
//! run.json                  the format version and what was started; renamed into place
//! entries/HOST-PID.jsonl    one line for each thing that happened; one writer, appended
//! entries/HOST-PID.samples.jsonl
//! ```
//!
//! A job adds its description, its batches and a folder for each attempt (`docs/record.md`).
//! There are no locks, and whatever was written before a `kill -9` can be read.

mod access;
mod attempt;
mod diffs;
mod entries;
mod environment;
mod job;
mod lines;
mod newer;
mod reader;
pub mod recorder;
mod search;
mod writer;

use std::io;
use std::path::{Path, PathBuf};

pub use attempt::AttemptFolder;
pub use entries::{Entries, Samples};
pub use environment::recordable_environment;
pub use job::JobRecord;
pub use lines::Log;
pub use reader::{header, is_run, read};
pub use recorder::{RecordedRun, Recorder};
pub use search::{FoundRun, RunFilter, exact_name, find_run, latest_run_in, runs_in};
use serde::{Deserialize, Serialize};
pub use writer::{ATTEMPT_VARIABLE, DEFAULT_FOLDER, Location, Writer, find_directory};

/// The format that this release writes. It reads that and every earlier one.
pub const FORMAT: u32 = 1;

const HEADER_FILE: &str = "run.json";
const ENTRIES_FOLDER: &str = "entries";
const SAMPLES_ENDING: &str = "samples.jsonl";

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    format: u32,
    #[serde(flatten)]
    content: T,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{}: {problem}", path.display())]
    File { path: PathBuf, problem: io::Error },
    #[error("{}: the record has format {found}, and this rankwise reads up to {FORMAT}; upgrade rankwise to read it", path.display())]
    TooNew { path: PathBuf, found: u32 },
}

impl Error {
    /// Whether another process was first to create the file.
    pub fn is_taken(&self) -> bool {
        matches!(self, Self::File { problem, .. } if problem.kind() == io::ErrorKind::AlreadyExists)
    }
}

/// Names the file that an error is about.
fn at<E: Into<io::Error>>(path: &Path) -> impl FnOnce(E) -> Error {
    move |problem| Error::File { path: path.to_owned(), problem: problem.into() }
}
