//! What a job's commands refer to, as far as that is known where it is submitted.

use std::collections::{BTreeSet, HashSet};
use std::ffi::OsStr;
use std::path::PathBuf;

use itertools::Itertools;
use rankwise_jobs::{Expandable, SnapshotPaths, TaskDirs, Text};
use rankwise_linux::process_env;

use crate::batch::code_version::NamedFiles;
use crate::job_run::JobRun;

/// The tasks of a larger sweep hardly name further programs.
const MAX_TASKS_TO_READ: usize = 500;

#[derive(Default)]
pub(super) struct References {
    pub programs: BTreeSet<PathBuf>,
    /// The scripts, input decks and configuration files.
    pub scripts: BTreeSet<PathBuf>,
    pub workdirs: BTreeSet<PathBuf>,
    /// Each part of the arguments, variables and inputs that may be a file's name.
    names: HashSet<String>,
}

impl References {
    /// Reads the commands as they would run in the `snapshot`, or else among the user's own files.
    pub(super) fn of(run: &JobRun, snapshot: Option<&SnapshotPaths>) -> Self {
        let job = &run.job;
        let mut found = Self::default();
        let env = process_env();
        let expand = |text: &Expandable| text.expand(&env).unwrap_or_else(|_| text.to_string());
        for task in job.distinct_tasks().take(MAX_TASKS_TO_READ) {
            let dirs = run.attempt_places(task.index, 1, None);
            let dirs = TaskDirs { snapshot: snapshot.cloned(), ..dirs };
            let argv = task.argv(&dirs).iter().map(expand).collect_vec();
            let workdir = task.path(&job.workdir, &dirs);
            let named = NamedFiles::in_env(&argv, &workdir, &env);
            found.programs.extend(named.programs);
            found.scripts.extend(named.scripts.into_iter().chain(named.settings));
            found.workdirs.insert(workdir);

            let variables = task.env(&dirs).into_iter().map(|(_, value)| expand(&value));
            let inputs = job.stage.iter().flat_map(|stage| &stage.inputs);
            let inputs = inputs.map(|input| task.render(input, &dirs));
            for text in argv.into_iter().chain(variables).chain(inputs) {
                found.add_names_in(&text);
            }
        }
        for text in job.templates.values().map(Text::as_str) {
            found.add_names_in(text);
        }
        found
    }

    fn add_names_in(&mut self, text: &str) {
        let words = text.split(|c: char| c.is_whitespace() || "/=:,;'\"".contains(c));
        self.names.extend(text.split('/').chain(words).map(str::to_owned));
    }

    pub(super) fn mentions(&self, file_name: &OsStr) -> bool {
        file_name.to_str().is_some_and(|name| self.names.contains(name))
    }
}
