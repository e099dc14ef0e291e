//! The batch script of one job array.

use std::path::{Path, PathBuf};

use itertools::Itertools;
use rankwise_model::hardware::ranges;

use super::JobArray;
use crate::{Job, Text, shell};

/// The script's comment shows at most this many characters of its list of tasks.
const MAX_TASK_LIST_LEN: usize = 60;

/// A batch script holds only directives and one call of rankwise, which reads the rest from the
/// run's record.
pub struct BatchScript<'a> {
    pub job: &'a Job,
    pub array: &'a JobArray,
    pub run_dir: &'a Path,
    /// Maps a job id to the file for the job's own output, relative to `run_dir`.
    pub log_path: fn(&str) -> PathBuf,
    /// The command that runs a task. The script appends the task's array index.
    pub task_argv: Vec<String>,
    /// The ids of the jobs that must end before this one starts.
    pub dependencies: &'a [String],
    /// The umask of the user who submits the script.
    pub umask: u32,
}

impl BatchScript<'_> {
    pub(super) fn is_array(&self) -> bool {
        self.array.tasks.len() > 1
    }

    /// Returns the array's indices with its throttle, such as `0-99%8`.
    pub(super) fn index_range(&self) -> Option<String> {
        let throttle = self.job.at_once.map(|limit| format!("%{limit}")).unwrap_or_default();
        self.is_array().then(|| format!("0-{}{throttle}", self.array.tasks.len() - 1))
    }

    /// Returns the dependency on the earlier jobs, which Slurm and PBS spell alike.
    pub(super) fn dependency(&self) -> Option<String> {
        (!self.dependencies.is_empty()).then(|| format!("afterany:{}", self.dependencies.join(":")))
    }

    /// Returns the script's text. The scheduler puts the array index into `index_variable`.
    pub(super) fn render(
        &self,
        directives: impl Iterator<Item = String>,
        index_variable: &str,
    ) -> String {
        let index = if self.is_array() { format!("\"${index_variable}\"") } else { "0".to_owned() };
        format!(
            "#!/bin/bash\n{}\n\n{}exec {} {index}\n",
            directives.format("\n"),
            self.comment(),
            shell::join(&self.task_argv)
        )
    }

    /// Describes what the tasks run, for someone who reads the script.
    fn comment(&self) -> String {
        let job = self.job;
        let mut tasks = ranges(self.array.tasks.iter().take(2000));
        if tasks.len() > MAX_TASK_LIST_LEN {
            tasks.replace_range(MAX_TASK_LIST_LEN.., "...");
        }
        let mut steps = Vec::new();
        for file in &job.source {
            steps.push(shell::join(["source", &file.to_string_lossy()]));
        }
        if !job.modules.is_empty() {
            steps.push(format!("module load {}", job.modules.iter().join(" ")));
        }
        let image =
            job.container.iter().map(|container| format!("in {}:", quote(&container.image)));
        steps.push(image.chain(job.command.iter().map(quote)).join(" "));

        let subject = if self.is_array() { "Each of the tasks" } else { "Task" };
        let mut comment = format!("# {subject} {tasks} runs this, as job.json has it:\n");
        for step in steps {
            comment += &format!("#   {}\n", step.replace(char::is_control, " "));
        }
        comment
    }
}

/// Quotes an argument for the shell, unless only the braces of its placeholders would need that.
fn quote(argument: &Text) -> String {
    let without_braces = argument.as_str().replace(['{', '}'], "x");
    if shell::quote(&without_braces) == without_braces {
        argument.to_string()
    } else {
        shell::quote(argument.as_str()).into_owned()
    }
}
