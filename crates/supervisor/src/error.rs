//! Why a supervisor could not run its rank.

use std::path::Path;

use rankwise_jobs::UnsetVariable;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Record(#[from] rankwise_record::Error),
    #[error(transparent)]
    Io(#[from] std::io::Error),
    #[error("{0}")]
    Failed(String),
    #[error("cannot run '{program}': {1}", program = .0.display())]
    CannotRun(std::ffi::OsString, std::io::Error),
    /// `place` names the key whose text refers to the variable.
    #[error("{place} refers to the variable {name}, which is not set")]
    UnsetVariable { name: String, place: String },
}

impl Error {
    pub(crate) fn not_passed_on(variable: &str) -> Self {
        Self::Failed(format!("the launcher did not pass {variable} on"))
    }

    pub(crate) fn unset(place: &str, UnsetVariable(name): UnsetVariable) -> Self {
        Self::UnsetVariable { name, place: place.to_owned() }
    }
}

pub type Result<T> = std::result::Result<T, Error>;

/// Names the file that an error is about.
pub(crate) fn about(path: &Path) -> impl FnOnce(std::io::Error) -> Error {
    move |problem| Error::Failed(format!("{}: {problem}", path.display()))
}
