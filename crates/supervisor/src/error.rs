//! Why a supervisor could not run its rank.

use std::ffi::OsString;
use std::io;
use std::path::PathBuf;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Record(#[from] rankwise_record::Error),
    #[error(transparent)]
    Topology(#[from] rankwise_topology::Error),
    #[error(transparent)]
    Binding(#[from] rankwise_placement::Error),
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("cannot create {path}: {1}", path = .0.display())]
    CannotCreate(PathBuf, io::Error),
    #[error("cannot run '{program}': {1}", program = .0.display())]
    CannotRun(OsString, io::Error),
    #[error("the job has no command")]
    NoCommand,
    #[error("{0} is not on the PATH. Add the CUDA toolkit to `modules` in the job file.")]
    MissingTool(&'static str),
    #[error(
        "neither apptainer nor singularity is on the PATH. Add one to `modules` in the job file."
    )]
    MissingContainerRuntime,
    #[error(
        "the launcher did not pass the variable {0} on to the rank. Check its --export option."
    )]
    VariableNotPassedOn(String),
    #[error("rank 0 never announced its address and port. The log may say why it did not start.")]
    NoMasterAddress,
    /// `key` names the key of the job file whose text refers to the variable.
    #[error("{key} refers to the variable {name}, which is not set")]
    UnsetVariable { name: String, key: String },
}

pub type Result<T> = std::result::Result<T, Error>;

impl Error {
    /// Returns the exit status for this error: a shell's for a command that cannot be run, 2 for what
    /// the user asked for, and otherwise 1.
    pub fn exit_status(&self) -> i32 {
        match self {
            Self::CannotRun(_, error) if error.kind() == io::ErrorKind::NotFound => 127,
            Self::CannotRun(..) => 126,
            Self::Topology(_) | Self::Binding(_) | Self::NoCommand => 2,
            _ => 1,
        }
    }
}
