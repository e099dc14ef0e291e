//! The messages between an attempt and its staging agents.

use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

/// The way by which requests reach a staging agent.
#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::Display, strum::EnumString)]
#[strum(serialize_all = "lowercase")]
pub enum RequestChannel {
    Stdin,
    /// The agent polls the record, since `mpirun` gives standard input to only one process.
    Record,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(crate) enum Request {
    /// Copy more often, since the ranks are being stopped and there may be little time left.
    Hurry,
    /// Make the last copy, since no rank is left on any node.
    Finish,
    /// Stop copying, and leave the scratch directory as it is.
    Abandon,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Message {
    pub host: String,
    pub report: Report,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Report {
    /// The agent is alive, and expects its last copy to take this long.
    Heartbeat {
        last_copy: Duration,
    },
    /// The inputs are in this scratch directory.
    Ready {
        scratch: PathBuf,
    },
    Done(CopyResult),
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct CopyResult {
    /// The reason why the inputs were not staged, or why the output may not be safe.
    pub error: Option<String>,
    /// The file that lists the names which can be resolved only when all nodes are done.
    pub manifest: Option<PathBuf>,
    pub changed_inputs: Option<ChangedInputs>,
}

/// The files that the program has created or changed under `{input}`.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct ChangedInputs {
    pub count: usize,
    pub saved_in: PathBuf,
}
