//! The errors of running, submitting and following a job.

use std::path::Path;

use rankwise_jobs::{launcher, scheduler};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Record(#[from] rankwise_record::Error),
    #[error(transparent)]
    Scheduler(#[from] scheduler::Error),
    #[error(transparent)]
    Launcher(#[from] launcher::Error),
    #[error(transparent)]
    Staging(#[from] rankwise_staging::Error),
    #[error(transparent)]
    Io(#[from] std::io::Error),
    /// The request cannot be met here, and nothing has been started. This counts as bad input.
    #[error("{0}")]
    Refused(String),
    #[error("{0}")]
    Failed(String),
    #[error("another rankwise resume has just taken these tasks")]
    BatchTaken,
}

pub type Result<T> = std::result::Result<T, Error>;

/// Returns a function that adds `path` to an I/O error.
pub(crate) fn at_path(path: &Path) -> impl FnOnce(std::io::Error) -> Error {
    move |problem| Error::Failed(format!("{}: {problem}", path.display()))
}
