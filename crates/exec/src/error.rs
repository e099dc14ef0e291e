//! What can go wrong in a job's life.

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
    /// What was asked for cannot be done here. Nothing has been started.
    #[error("{0}")]
    Refused(String),
    #[error("{0}")]
    Failed(String),
    #[error("another resume has just taken these tasks")]
    Taken,
}

pub type Result<T> = std::result::Result<T, Error>;

/// Names the file that an error is about.
pub(crate) fn about(path: &Path) -> impl FnOnce(std::io::Error) -> Error {
    move |problem| Error::Failed(format!("{}: {problem}", path.display()))
}
