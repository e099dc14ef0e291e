//! Why a record cannot be read or written.

use std::io;
use std::path::{Path, PathBuf};

use crate::layout::FORMAT;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{}: {problem}", path.display())]
    File { path: PathBuf, problem: io::Error },
    #[error(
        "{}: the record has format {found}, but this release reads only up to format {FORMAT}, so \
         it needs a newer rankwise",
        path.display()
    )]
    TooNew { path: PathBuf, found: u32 },
}

impl Error {
    /// Returns whether another process created the file first.
    pub fn is_taken(&self) -> bool {
        matches!(self, Self::File { problem, .. } if problem.kind() == io::ErrorKind::AlreadyExists)
    }
}

/// Names the file that an error is about.
pub(crate) fn at<E: Into<io::Error>>(path: &Path) -> impl FnOnce(E) -> Error {
    move |problem| Error::File { path: path.to_owned(), problem: problem.into() }
}
