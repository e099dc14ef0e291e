//! The run directory: plain files that are safe on a parallel file system.
//!
//! ```text
//! run.json                  the format version and what was started; renamed into place
//! entries/HOST-PID.jsonl    one line for each thing that happened; one writer, appended
//! entries/HOST-PID.samples.jsonl
//! entries/HOST-PID.profile  the profiles so far, until the writer ends; renamed into place
//! stacks/, hangs.json       the stacks of running ranks, and the hangs that were found in them
//! live/                     what each node's ranks and GPUs are doing, while they run
//! debug/                    the log of each process, if `RANKWISE_LOG` is set
//! ```
//!
//! A job adds its description, its batches and a folder for each attempt (`docs/record.md`).
//! There are no locks, and whatever was written before a `kill -9` can be read.

mod access;
mod activity;
mod attempt;
mod code;
mod diffs;
mod entries;
mod env;
mod error;
mod exchange;
mod follow;
mod header;
mod job;
mod layout;
mod lines;
mod live;
mod log_parts;
mod newer;
pub mod recorder;
mod removal;
mod search;
mod stacks;
mod summary_cache;
mod surroundings;
mod writer;

pub use activity::Activity;
pub use attempt::AttemptFolder;
pub use code::CodeFolder;
pub use entries::{Entries, Samples, read};
pub use env::recordable_env;
pub use error::Error;
pub use exchange::{RequestNumber, RequestWatch};
pub use follow::{EntryFollower, FileVersion};
pub use header::{header, is_run};
pub use job::JobRecord;
pub use layout::{DEFAULT_FOLDER, FORMAT};
pub use lines::Log;
pub use live::LiveFiles;
pub use log_parts::LogParts;
pub use recorder::{RecordedRun, Recorder};
pub use removal::{JobParts, RecordFiles};
pub use search::{
    FoundRun, RunFilter, exact_name, find_run, is_inside_record, latest_run_in, runs_in,
};
pub use stacks::{NodeAnswer, StackFiles};
pub use summary_cache::SummaryCache;
pub use surroundings::SearchPath;
pub use writer::{ATTEMPT_VARIABLE, Location, Writer, find_directory, require_free_space};
