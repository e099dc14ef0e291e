//! Why a device did not do what was asked.

use bytesize::ByteSize;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// The library is absent, or of a version that cannot serve this device.
    #[error("{library} {problem}")]
    MissingLibrary { library: &'static str, problem: LibraryProblem },
    #[error("{0}")]
    Unsupported(String),
    #[error("{} could not be allocated", ByteSize(*bytes as u64))]
    OutOfMemory { bytes: usize },
    /// A call failed, for the reason that its library gave.
    #[error("{action} failed: {reason}")]
    Failed { action: &'static str, reason: String },
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum LibraryProblem {
    #[error("is not on the library path")]
    NotFound,
    /// The text says how the library's version does not fit the driver or the GPU.
    #[error("{0}")]
    WrongVersion(String),
}

impl Error {
    pub(crate) fn not_found(library: &'static str) -> Self {
        Self::MissingLibrary { library, problem: LibraryProblem::NotFound }
    }

    pub(crate) fn wrong_version(library: &'static str, problem: String) -> Self {
        Self::MissingLibrary { library, problem: LibraryProblem::WrongVersion(problem) }
    }

    pub(crate) fn failed(action: &'static str, reason: impl ToString) -> Self {
        Self::Failed { action, reason: reason.to_string() }
    }
}

/// Names the action that a foreign library's error belongs to.
pub(crate) trait During<T> {
    fn during(self, action: &'static str) -> Result<T>;
}
