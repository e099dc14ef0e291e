//! The batch script of one array.

use std::path::{Path, PathBuf};

use itertools::Itertools;
use rankwise_model::hardware::ranges;

use super::Array;
use crate::{Job, Text, shell};

/// Only directives and one call of rankwise, which reads the rest from the run's record.
pub struct Script<'a> {
    pub job: &'a Job,
    pub array: &'a Array,
    /// The run's directory.
    pub run: &'a Path,
    /// Where the scheduler is to put what the job prints, relative to the run, for a job's name.
    pub log: fn(&str) -> PathBuf,
    /// The words that run a task, given its position in the array.
    pub runner: Vec<String>,
    /// The jobs that must be over first.
    pub after: &'a [String],
    /// That of whoever submits it.
    pub umask: u32,
}

impl Script<'_> {
    pub(super) fn is_array(&self) -> bool {
        self.array.tasks.len() > 1
    }

    /// Such as `0-99%8`.
    pub(super) fn range(&self) -> Option<String> {
        let cap = self.job.at_once.map(|most| format!("%{most}")).unwrap_or_default();
        self.is_array().then(|| format!("0-{}{cap}", self.array.tasks.len() - 1))
    }

    /// The dependency on the earlier jobs, which Slurm and PBS spell alike.
    pub(super) fn dependency(&self) -> Option<String> {
        (!self.after.is_empty()).then(|| format!("afterany:{}", self.after.join(":")))
    }

    /// `position` is the variable that holds a task's place in its array.
    pub(super) fn text(&self, directives: impl Iterator<Item = String>, position: &str) -> String {
        let job = self.job;
        let sourcing =
            job.source.iter().map(|file| shell::join(["source", &file.to_string_lossy()]));
        let loading = (!job.modules.is_empty())
            .then(|| format!("module load {}", job.modules.iter().join(" ")));
        let shown = |word: &Text| {
            let is_plain = word.as_str().replace(['{', '}'], "x")
                == shell::quote(&word.as_str().replace(['{', '}'], "x"));
            if is_plain { word.to_string() } else { shell::quote(word.as_str()).into_owned() }
        };
        let image =
            job.container.iter().map(|container| format!("in {}:", shown(&container.image)));
        let command = image.chain(job.command.iter().map(shown)).join(" ");
        let steps = sourcing.chain(loading).chain([command]);
        let steps: String =
            steps.map(|step| format!("#   {}\n", step.replace(char::is_control, " "))).collect();
        let tasks = ranges(self.array.tasks.iter().take(2000));
        let tasks = if tasks.len() > 60 { format!("{}...", &tasks[..60]) } else { tasks };
        let (which, position) = if self.is_array() {
            (format!("Each of the tasks {tasks}"), format!("\"${position}\""))
        } else {
            (format!("Task {tasks}"), "0".to_owned())
        };
        format!(
            "#!/bin/bash\n{}\n# {which} runs this, as job.json has it:\n{steps}exec {} {position}\n",
            directives.map(|line| line + "\n").join(""),
            shell::join(&self.runner)
        )
    }
}
