//! Freezes a project's code in the record, and runs the tasks from there.
//!
//! A snapshot is a mirror of the project in which the code is copied and all else is a symbolic
//! link to the original. An unmodified program therefore finds its data by the same relative paths.
//! It is also a working tree of the project's repository, at the commit of its time, so whatever
//! asks git for the code's version gets that of the snapshot.

mod attempt;
mod carry_over;
mod editable;
mod git;
mod inventory;
mod manifest;
mod plan;
mod references;
mod take;

pub(crate) use self::attempt::{enter, redirect_search_paths};
pub use self::manifest::note_on_written_files;
pub use self::take::reserve_snapshot;
pub(crate) use self::take::{is_due, take};
