//! What an attempt tells the supervisor of each of its ranks.

use std::ffi::OsString;
use std::path::PathBuf;

use rankwise_jobs::container::Container;
use rankwise_jobs::{Background, CheckpointSignal};
use rankwise_model::job::{TaskShape, Tool};
use rankwise_process::own_program;
use serde::{Deserialize, Serialize};

use super::RANK_COMMAND;

/// A variable with this before its name holds the unexpanded value of one of `[env]`.
pub const UNEXPANDED_PREFIX: &str = "RANKWISE_UNEXPANDED_";

/// It travels on the command line, so it holds no variable's value.
#[serde_with::skip_serializing_none]
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct RankSpec {
    pub torch: Option<TorchLaunch>,
    pub tool: Option<ToolRun>,
    pub notice: Option<CheckpointSignal>,
    pub container: Option<Container<String>>,
    pub background: Option<Background>,
    pub mpi: Option<LinkedMpi>,
    /// The names of the job's own variables, which a container must get.
    pub variables: Vec<String>,
    /// The names of those variables of `[env]` that refer to others.
    pub unexpanded: Vec<String>,
    pub expands_arguments: bool,
    pub is_watched: bool,
    /// If the ranks' output shares one launcher's streams, how many bytes the launcher forwards uncut.
    pub launcher_chunk_size: Option<usize>,
    /// Whether the supervisor must leave the processes that Slurm signals.
    pub detaches: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct TorchLaunch {
    pub shape: TaskShape,
    pub name: String,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ToolRun {
    pub tool: Tool,
    pub options: Vec<String>,
    /// Whether the task has several ranks.
    pub has_peers: bool,
}

/// The MPI program that the command line names, and the file of its MPI library.
#[derive(Debug, Serialize, Deserialize)]
pub struct LinkedMpi {
    pub program: String,
    pub library: PathBuf,
}

impl RankSpec {
    /// Returns the command line of a supervisor that runs `arguments`.
    pub fn command_line(&self, arguments: Vec<String>) -> Vec<String> {
        let spec = serde_json::to_string(self).expect("it has only text and numbers");
        let own = [own_program(), RANK_COMMAND, &spec, "--"].map(str::to_owned);
        let hide_colons = |word: String| if is_colons(&word) { word + ":" } else { word };
        own.into_iter().chain(arguments.into_iter().map(hide_colons)).collect()
    }
}

/// To srun, mpirun and aprun, a lone colon starts another program. So it travels as two, two as
/// three, and so on.
fn is_colons(word: &str) -> bool {
    !word.is_empty() && word.chars().all(|c| c == ':')
}

/// Undoes what [`RankSpec::command_line`] has done to an argument.
pub(super) fn restore_colons(argument: &OsString) -> OsString {
    match argument.to_str() {
        Some(colons) if is_colons(colons) => colons[1..].into(),
        _ => argument.clone(),
    }
}
