//! What an attempt tells the supervisor of each of its ranks.

use std::ffi::OsString;
use std::path::PathBuf;

use rankwise_jobs::container::Container;
use rankwise_jobs::{Background, CheckpointSignal, SampleInterval};
use rankwise_model::job::{TaskShape, Tool};
use rankwise_placement::EnvChanges;
use rankwise_process::own_program;
use serde::{Deserialize, Serialize};

/// The subcommand under which the binary must call [`run_rank`](crate::run_rank).
pub const RANK_COMMAND: &str = "job-rank";

/// The variables that a command gets unless it has them already.
pub const DEFAULT_VARIABLES: [(&str, &str); 3] = [
    // Python buffers what it prints into a pipe, and loses that when it is killed.
    ("PYTHONUNBUFFERED", "1"),
    // Without these two, neither a fatal signal in Python nor Open MPI's abort tells its line.
    ("PYTHONFAULTHANDLER", "1"),
    ("OMPI_MCA_opal_abort_print_stack", "1"),
];

/// A variable whose name has this prefix holds the unexpanded value of a variable of `[env]`.
pub const UNEXPANDED_PREFIX: &str = "RANKWISE_UNEXPANDED_";

/// The steps that a supervisor is to take. The spec travels on the command line, which other users
/// can read, so of the variables' values it holds only counts and addresses.
#[serde_with::skip_serializing_none]
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct RankSpec {
    pub binding: Option<BindSpec>,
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
    /// The variables that were kept from the launcher, or that a prolog or a container's hook may have
    /// changed, as they were before the launch.
    #[serde(default)]
    pub restored: EnvChanges,
    pub is_watched: bool,
    pub sample_interval: Option<SampleInterval>,
    #[serde(default)]
    pub is_profiled: bool,
    /// The command is the user's own launcher, whose ranks have supervisors of their own.
    #[serde(default)]
    pub is_launcher: bool,
    /// If the ranks' output shares one launcher's streams, how many bytes the launcher forwards uncut.
    pub launcher_chunk_size: Option<usize>,
    /// The supervisor must leave the process tree that the scheduler signals.
    pub detaches: bool,
}

/// How to bind the rank. The job's `[bind]` table wins over what follows from its resources.
#[serde_with::skip_serializing_none]
#[derive(Debug, Serialize, Deserialize)]
pub struct BindSpec {
    /// The `[bind]` table, as flags of `rankwise bind`.
    pub flags: Vec<String>,
    pub cores_per_rank: Option<u32>,
    pub gpus_per_rank: Option<u32>,
    pub shows_all_gpus: bool,
    /// The number of ranks on each node, where the launcher does not tell it.
    pub local_size: Option<u32>,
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
    /// The task has several ranks.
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
        let spec = serde_json::to_string(self).expect("a spec has only text and numbers");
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
pub(crate) fn restore_colons(argument: &OsString) -> OsString {
    match argument.to_str() {
        Some(colons) if is_colons(colons) => colons[1..].into(),
        _ => argument.clone(),
    }
}
