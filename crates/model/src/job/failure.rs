//! The first real error of a failed task, and the ranks' exits from which it is found.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::run::Termination;

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Failure {
    /// The rank is unknown if the launcher does not tell whose output the error is.
    pub rank: Option<u32>,
    pub host: Option<String>,
    pub kind: FailureKind,
    /// The error in the program's or the runtime's own words, in one line.
    pub message: String,
    /// The place in the user's program, such as `train.py:48`.
    pub location: Option<String>,
    /// The other ranks that have failed with the same error.
    pub same_on_ranks: Vec<u32>,
    /// The ranks whose errors only follow from this one, such as a closed connection.
    pub follow_on_ranks: Vec<u32>,
    /// The record says which rank printed each line of the log.
    pub log_has_ranks: bool,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum FailureKind {
    Exception,
    GpuOutOfMemory,
    /// An allocation on the host was refused.
    HostOutOfMemory,
    /// The kernel has killed a process because its node or its cgroup had no memory left.
    OomKill,
    /// A kernel on the GPU has failed, as by an illegal address or an assertion.
    GpuError,
    /// The rank got SIGSEGV or SIGBUS.
    MemoryFault,
    IllegalInstruction,
    /// The rank got any other fatal signal.
    Signal,
    Assertion,
    MpiAbort,
    /// An MPI call has failed, as on a truncated message.
    MpiError,
    FortranError,
    MissingProgram,
    MissingLibrary,
    MissingModule,
    DiskFull,
    /// A rank has lost its connection to another, and no rank has left a better explanation.
    LostPeer,
    /// A rank has given up waiting for the others.
    PeerTimeout,
    /// The program has printed an error of its own.
    ErrorLine,
    /// Only the exit status is known. A later release's new kind also reads as this.
    #[default]
    #[serde(other)]
    Exit,
}

/// The end of a rank whose command has failed without having been told to stop.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct RankExit {
    pub rank: u32,
    pub host: String,
    pub termination: Termination,
    /// The kernel has killed a process for lack of memory while the rank ran.
    pub saw_oom_kill: bool,
    /// Why the supervisor could not start the command.
    pub start_error: Option<String>,
    /// The job step that the rank belongs to, in a user's batch script.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub step: Option<u32>,
}

impl FailureKind {
    /// Returns whether such an error is usually caused by another rank.
    pub fn is_follow_on(self) -> bool {
        matches!(self, Self::LostPeer | Self::PeerTimeout)
    }
}

/// Writes `rank 2 on n2 at train.py:48: ValueError: diverged`, without the parts that are unknown.
impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let parts = [
            self.rank.map(|rank| format!("rank {rank}")),
            self.host.as_ref().map(|host| format!("on {host}")),
            self.location.as_ref().map(|location| format!("at {location}")),
        ];
        match Vec::from_iter(parts.into_iter().flatten()).join(" ") {
            origin if origin.is_empty() => f.write_str(&self.message),
            origin => write!(f, "{origin}: {}", self.message),
        }
    }
}
