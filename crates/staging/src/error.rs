//! Why a file could not be staged.

use std::io;
use std::path::{Path, PathBuf};

#[derive(Debug, thiserror::Error)]
#[error("{}: {problem}", path.display())]
pub struct Error {
    pub(crate) path: PathBuf,
    pub(crate) problem: io::Error,
}

pub type Result<T> = std::result::Result<T, Error>;

/// Names the file that an error is about.
pub(crate) fn at<E: Into<io::Error>>(path: &Path) -> impl FnOnce(E) -> Error {
    move |problem| Error { path: path.to_owned(), problem: problem.into() }
}
