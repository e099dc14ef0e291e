//! The run that is shown.

use std::path::{Path, PathBuf};

use jiff::Timestamp;
use rankwise_exec::JobRun;
use rankwise_model::finding::RunArgument;
use rankwise_model::job::{TaskList, TaskStatus};
use rankwise_model::run::Header;

pub enum Run {
    /// A job, of which these `tasks` are shown.
    Job { run: Box<JobRun>, tasks: TaskList, argument: RunArgument },
    /// A run of `rankwise watch`, which is shown as a job with one task.
    Watched { directory: PathBuf, command: String, started: Timestamp, argument: RunArgument },
}

/// Returns whether `rankwise watch` has recorded the run in `directory`.
pub fn is_watched_run(directory: &Path) -> bool {
    let is_watch = |header: Header| header.command.get(1).is_some_and(|word| word == "watch");
    rankwise_record::header(directory).is_ok_and(is_watch)
}

impl Run {
    pub fn watched(directory: PathBuf, header: &Header, argument: RunArgument) -> Self {
        // Without a command, `watch` and its flags are the best name that there is.
        let start = header.command.iter().position(|word| word == "--").map_or(1, |at| at + 1);
        let command = header.command.get(start..).unwrap_or_default().join(" ");
        Self::Watched { directory, command, started: header.started, argument }
    }

    pub(crate) fn name(&self) -> &str {
        match self {
            Self::Job { run, .. } => &run.job.name,
            Self::Watched { command, .. } => command,
        }
    }

    pub(crate) fn argument(&self) -> &RunArgument {
        let (Self::Job { argument, .. } | Self::Watched { argument, .. }) = self;
        argument
    }

    pub(crate) fn directory(&self) -> &Path {
        match self {
            Self::Job { run, .. } => run.record.directory(),
            Self::Watched { directory, .. } => directory,
        }
    }

    pub(crate) fn task_count(&self) -> usize {
        match self {
            Self::Job { tasks, .. } => tasks.len(),
            Self::Watched { .. } => 1,
        }
    }

    pub(crate) fn job(&self) -> Option<&JobRun> {
        match self {
            Self::Job { run, .. } => Some(run),
            Self::Watched { .. } => None,
        }
    }

    /// Returns the folder into which the ranks of the task's latest attempt record.
    pub(crate) fn folder_of(&self, task: &TaskStatus) -> PathBuf {
        match self {
            Self::Job { run, .. } => {
                run.record.attempt(task.index, task.attempt()).path().to_owned()
            }
            Self::Watched { directory, .. } => directory.clone(),
        }
    }
}
