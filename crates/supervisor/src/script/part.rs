//! The parts of a batch script that each have a supervisor, and where each of them records.

use std::fs;
use std::path::PathBuf;

use rankwise_model::env::Env;
use rankwise_model::profile::Step;
use rankwise_profiler::CommandKind;
use rankwise_record::{AttemptFolder, StackFiles};
use serde::{Deserialize, Serialize};

/// Beyond either limit, further steps are not watched. Each rank of each step costs two files, and
/// the file systems of clusters limit their number.
const MAX_STEPS: usize = 1000;
const MAX_FILES: usize = 50_000;
/// Open MPI's mpirun starts one of these with srun on each node but its own.
const OPEN_MPI_DAEMONS: [&str; 2] = ["orted", "prted"];

/// What all supervisors of one attempt are told. It travels on their command lines, since a variable
/// would reach the user's program, and `srun --export` could withhold it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ScriptSpec {
    pub attempt: PathBuf,
    pub is_profiled: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum ScriptPart {
    /// The script itself, with all that it runs on its own node without srun.
    Script,
    /// A task of the job step with this id.
    Task(u32),
    /// Open MPI's daemon in the job step with this id. Its ranks belong together with those that
    /// mpirun has started on the script's node.
    OpenMpiDaemon(u32),
}

impl ScriptSpec {
    pub fn folder(&self) -> AttemptFolder {
        AttemptFolder::at(self.attempt.clone())
    }

    /// Returns whether the record still exists, and has room for another step.
    pub fn takes_more_steps(&self) -> bool {
        is_full_of_steps(&self.folder()).is_ok_and(|is_full| !is_full)
    }
}

/// Returns whether an attempt has as many job steps as are watched.
pub fn is_full_of_steps(attempt: &AttemptFolder) -> Result<bool, rankwise_record::Error> {
    Ok(attempt.steps()?.len() >= MAX_STEPS || attempt.entries().file_count() >= MAX_FILES)
}

impl ScriptPart {
    /// Returns the part of a task that runs `program` with this environment, if srun has started it.
    pub fn of_task(program: &str, env: &Env) -> Option<Self> {
        // The batch script's and the extern step's ids are too large for an i32.
        let step = u32::try_from(env.parse::<i32>("SLURM_STEP_ID")?).ok()?;
        let is_daemon = OPEN_MPI_DAEMONS.contains(&program.rsplit('/').next()?);
        Some(if is_daemon { Self::OpenMpiDaemon(step) } else { Self::Task(step) })
    }

    pub(crate) fn step(self) -> Step {
        match self {
            Self::Script => Step::Script,
            Self::Task(step) | Self::OpenMpiDaemon(step) => Step::Slurm(step),
        }
    }

    pub(crate) fn command_kind(self) -> CommandKind {
        match self {
            Self::Task(_) => CommandKind::Program,
            Self::Script | Self::OpenMpiDaemon(_) => CommandKind::Script,
        }
    }

    /// Returns the files through which this part's ranks share their stacks, and creates their folder.
    pub(crate) fn stack_files(self, attempt: &AttemptFolder) -> StackFiles {
        let Self::Task(step) = self else { return attempt.stacks() };
        let files = attempt.stacks_of_step(step);
        // All tasks of the step try this.
        let _ = fs::create_dir(files.directory());
        files
    }
}
