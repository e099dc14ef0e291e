//! A job that has been checked.
//!
//! A [`Job`] is frozen into the run's record, so what is serialised here must stay readable.

use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use itertools::Itertools;
use rankwise_model::bench::Scaling;
use rankwise_model::check::NODE_NAME;
use rankwise_model::job::{EarlierRun, JobEdits, JobOverrides, SchedulerKind, Tool};
use serde::{Deserialize, Serialize};

use crate::container::{Container, INNER_PATH};
use crate::launcher::LauncherSetting;
use crate::scheduler::Directive;
use crate::sweep::{Sweep, SweptLaunch};
use crate::{
    Background, CheckpointSignal, Expandable, Metric, NodeChoice, Resources, SampleInterval,
    Snapshot, Text, TimeLimit, UserScript,
};

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Job {
    pub name: String,
    /// The job file's directory, at which its relative paths start.
    pub here: PathBuf,
    /// The program and its arguments. It is empty if an image's runscript runs alone.
    pub command: Vec<Text>,
    /// The user's own batch script, if the job was given as one. `command` then only describes it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub script: Option<UserScript>,
    pub setup: Vec<Text>,
    pub workdir: Text,
    /// The copy of the code from which the tasks run. `here` then has no links in it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub snapshot: Option<Snapshot>,
    /// The directory that holds the attempts' outputs, unless the record does.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub output_dir: Option<PathBuf>,
    pub source: Vec<PathBuf>,
    pub modules: Vec<Text>,
    /// The table `[env]`. It is stored apart from the job, because it may hold tokens.
    #[serde(skip)]
    pub env: BTreeMap<String, Text>,
    #[serde(default)]
    pub(crate) expanded: ExpandedKeys,
    /// The job file, the site file, the templates and the files in `source`. Whoever may not read
    /// one of them may not read the record either.
    #[serde(skip)]
    pub read_from: Vec<PathBuf>,
    /// The content of each template, by its name in `{input}`.
    pub templates: BTreeMap<String, Text>,
    /// The job file, the site file and the templates. The run has its own copy of what they say, so
    /// a later edit to them reaches no task.
    #[serde(default)]
    pub frozen_files: Vec<PathBuf>,
    pub(crate) sweep: Sweep,
    /// The parameters that give no argument when they are empty.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub(crate) on_off_flags: BTreeSet<String>,
    #[serde(deserialize_with = "crate::stored::resources")]
    pub(crate) resources: Resources,
    /// What a `resume` changes for all its tasks.
    #[serde(skip)]
    pub(crate) overrides: JobOverrides,
    pub at_once: Option<NonZeroU32>,
    pub launcher: LauncherSetting,
    /// The launcher's options, unless they are in `swept_launch`.
    pub(crate) launcher_options: Vec<String>,
    /// The flags for `bind` that all tasks have, or `None` if no ranks are bound.
    pub(crate) bind: Option<Vec<String>>,
    #[serde(default, skip_serializing_if = "SweptLaunch::is_empty")]
    pub(crate) swept_launch: SweptLaunch,
    pub watch: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sample_interval: Option<SampleInterval>,
    /// A job that an older release has stored was not profiled, and its later attempts are not either.
    #[serde(default)]
    pub profile: bool,
    pub scaling: Option<Scaling>,
    #[serde(rename = "notice")]
    pub checkpoint_signal: Option<CheckpointSignal>,
    pub hang_timeout: Option<TimeLimit>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub preflight: bool,
    pub background: Option<Background>,
    pub tool: Option<Tool>,
    #[serde(default)]
    pub tool_options: Vec<String>,
    pub container: Option<Container>,
    pub scheduler: Option<SchedulerKind>,
    pub scheduler_options: Vec<Directive>,
    /// The most tasks that the site takes in one array.
    pub array_size: Option<NonZeroU32>,
    #[serde(default, skip_serializing_if = "NodeChoice::is_empty")]
    pub(crate) node_choice: NodeChoice,
    /// The number of PBS's `ncpus` that make one core.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cpus_per_core: Option<NonZeroU32>,
    /// The table `[stage]`, or `None` if nothing goes to scratch.
    pub stage: Option<Stage>,
    #[serde(deserialize_with = "crate::stored::metrics")]
    pub metrics: IndexMap<String, Metric>,
    /// The directory in which `run` or `submit` was typed, from which the paths in its flags start.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub started_in: Option<PathBuf>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub after: Vec<EarlierRun>,
    /// The runs in `after` that have yet to succeed. If there are any, this process submits its jobs held.
    #[serde(skip)]
    pub held_for: Vec<EarlierRun>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) found_gpus: Option<FoundGpus>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) revision: Option<Revision>,
}

/// The job file has not given the number of GPUs in `resources`, which was found on the nodes.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(crate) struct FoundGpus {
    /// The number of nodes was found too.
    pub with_nodes: bool,
}

/// What `resume --update` adds to a job that takes the place of an earlier one in the same run.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Revision {
    pub number: u32,
    /// For each task of the run, its position in this revision's sweep, if that has the task.
    pub positions: Vec<Option<u32>>,
    pub edits: Option<JobEdits>,
    #[serde(skip)]
    pub previous: Option<Box<Job>>,
    /// For each task, the number of the revision under which it last ran, if that is to be shown.
    #[serde(skip)]
    pub ran_under: Vec<u32>,
}

/// The keys in which `$VAR` is expanded. There are none in a job that release 0.1.0 has frozen.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct ExpandedKeys {
    pub command: bool,
    pub setup: bool,
    pub env: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Stage {
    /// The scratch directory, whose variables are expanded on each node.
    pub scratch: Option<String>,
    pub inputs: Vec<Text>,
    pub output: bool,
    pub reserve: Option<TimeLimit>,
}

impl Job {
    /// Under a `tool`, a profile would show the tool's own work and its slowdown.
    pub fn is_profiled(&self) -> bool {
        self.watch && self.profile && self.tool.is_none()
    }

    pub fn task_count(&self) -> u32 {
        self.revision.as_ref().map_or(self.sweep.len() as u32, |it| it.positions.len() as u32)
    }

    pub fn repeats(&self) -> u32 {
        self.sweep.repeats
    }

    /// Returns the program, or `None` if the image's runscript chooses it.
    pub fn program(&self) -> Option<&Text> {
        let uses_runscript = self.container.as_ref().is_some_and(|container| container.runscript);
        if uses_runscript { None } else { self.command.first() }
    }

    /// Returns `None` for an argument of the command that only a rank can expand.
    pub(crate) fn literal_argument(&self, argument: String) -> Option<String> {
        if self.expanded.command { Expandable::new(argument).as_literal() } else { Some(argument) }
    }

    pub fn is_under_pyxis(&self) -> bool {
        self.container.as_ref().is_some_and(Container::is_pyxis)
    }

    /// Returns the name under which processes on the host get a variable of `env`.
    pub fn outer_name<'a>(&self, name: &'a str) -> &'a str {
        let starts_runtime = self.container.is_some() && !self.is_under_pyxis();
        if starts_runtime && name == "PATH" { INNER_PATH } else { name }
    }

    pub fn attempts(&self) -> u32 {
        self.checkpoint_signal.map_or(1, |signal| signal.attempts)
    }

    /// Returns whether a task may queue a further attempt itself.
    pub fn may_continue_tasks(&self) -> bool {
        self.revisions().any(|job| job.attempts() > 1 || job.preflight)
    }

    /// Returns whether a task's next attempt resumes the work of the earlier ones. A job that has a
    /// checkpoint signal and no `{checkpoint}` is assumed to save its work somewhere else.
    pub fn resumes(&self, has_checkpoint: bool) -> bool {
        if self.mentions("checkpoint") { has_checkpoint } else { self.checkpoint_signal.is_some() }
    }

    pub fn overrides(&self) -> &JobOverrides {
        &self.overrides
    }

    /// Returns whether the job wants a rank on each GPU without saying how many GPUs there are.
    pub fn takes_all_gpus(&self) -> bool {
        let counts = ["ranks", "ranks-per-node", "gpus-per-rank", "gpus-per-node"];
        self.launcher == LauncherSetting::Torch && !counts.iter().any(|name| self.sets(name))
    }

    /// Sets the GPUs of a job that leaves them open, before it is frozen. `default_nodes` applies
    /// unless the job gives the number of nodes itself.
    pub fn set_gpus_per_node(&mut self, gpus: u32, default_nodes: Option<u32>) {
        let with_nodes = self.resources.nodes.is_none() && default_nodes.is_some();
        self.found_gpus.get_or_insert(FoundGpus { with_nodes });
        self.resources.gpus_per_node = (gpus > 0).then_some(gpus);
        self.resources.nodes = self.resources.nodes.or(default_nodes.and_then(NonZeroU32::new));
    }

    pub fn has_found_gpus(&self) -> bool {
        self.found_gpus.is_some()
    }

    /// Leaves the GPUs open again, so that they are counted where the tasks run next.
    pub fn forget_found_gpus(&mut self) {
        if let Some(FoundGpus { with_nodes }) = self.found_gpus.take() {
            self.resources.gpus_per_node = None;
            self.resources.nodes = self.resources.nodes.filter(|_| !with_nodes);
        }
    }

    pub fn is_held(&self) -> bool {
        !self.held_for.is_empty()
    }

    pub fn names_nodes(&self) -> bool {
        self.sets(NODE_NAME)
    }

    fn sets(&self, resource: &str) -> bool {
        self.resources.has(resource)
            || self.sweep.names().any(|name| name.replace('_', "-") == resource)
    }

    /// Returns the folder for the outputs of the run in `run_directory`, if the job has `output-dir`.
    pub fn outputs_of_run(&self, run_directory: &Path) -> Option<PathBuf> {
        Some(self.output_dir.as_ref()?.join(run_directory.file_name()?))
    }

    pub fn stages_output(&self) -> bool {
        self.stage.as_ref().is_some_and(|stage| stage.output)
    }

    /// Returns whether rankwise creates the working directory. One that has placeholders cannot be
    /// expected to exist.
    pub fn makes_workdir(&self) -> bool {
        self.sweep.placeholders_in(&self.workdir).any(|(_, name)| name != "here")
    }

    /// Returns whether any text that a task renders has this placeholder.
    pub fn mentions(&self, placeholder: &str) -> bool {
        self.texts().any(|text| self.has_placeholder(text, placeholder))
    }

    /// Returns all texts that a task renders.
    pub(crate) fn texts(&self) -> impl Iterator<Item = &Text> {
        let inputs = self.stage.iter().flat_map(|stage| &stage.inputs);
        let files = self.metrics.values().filter_map(|metric| metric.file.as_ref());
        let lists = self.command.iter().chain(&self.modules).chain([&self.workdir]).chain(inputs);
        let texts = lists.chain(self.env.values()).chain(self.templates.values()).chain(files);
        let texts = texts.chain(self.container.iter().flat_map(Container::texts));
        texts.chain(self.swept_launch.texts())
    }

    pub(crate) fn has_placeholder(&self, text: &Text, placeholder: &str) -> bool {
        self.sweep.placeholders_in(text).any(|(_, name)| name == placeholder)
    }

    /// Returns the sweep keys that have no effect on the tasks. A column of the cases may be a mere
    /// label, but a dotted one has more likely been misspelled, which no other check notices.
    pub fn unused_axes(&self) -> impl Iterator<Item = &str> {
        let is_label = |name: &str| self.sweep.cases.is_in_any_row(name) && !name.contains('.');
        let names = self.sweep.names().filter(move |name| !is_label(name));
        names.filter(|name| !Resources::is_key(name) && !self.mentions(name))
    }

    pub fn parameter_names(&self) -> impl Iterator<Item = &str> {
        self.revisions().flat_map(|job| job.sweep.names()).unique()
    }

    /// Returns this job and the revisions before it, the latest first.
    pub fn revisions(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |job| job.revision.as_ref()?.previous.as_deref())
    }
}
