//! A job that has been checked, and its tasks.
//!
//! A [`Job`] is frozen into the run's record, so what is serialised here must stay readable.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use itertools::Itertools;
use rankwise_model::bench::{Scaling, squarest};
use rankwise_model::check::NODE_NAME;
use rankwise_model::job::{JobOverrides, SchedulerKind, TaskShape, Tool};
use serde::{Deserialize, Serialize};

use crate::container::{Container, INNER_PATH};
use crate::launcher::LauncherSetting;
use crate::scheduler::Directive;
use crate::sweep::Sweep;
use crate::{Background, CheckpointSignal, Expandable, Metric, Resources, Text, TimeLimit, Value};

/// The placeholders that have one value for the whole run.
pub(crate) const OF_RUN: [&str; 2] = ["here", "run"];
/// Those that follow from a task's index.
pub(crate) const OF_TASK: [&str; 4] = ["index", "repeat", "ranks", "grid"];
pub(crate) const OF_ATTEMPT: [&str; 3] = ["input", "output", "checkpoint"];

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Job {
    pub name: String,
    /// The job file's directory, from which its paths count.
    pub here: PathBuf,
    /// Empty where an image's runscript runs alone.
    pub command: Vec<Text>,
    pub setup: Vec<Text>,
    pub workdir: Text,
    pub source: Vec<PathBuf>,
    pub modules: Vec<Text>,
    /// Stored apart, because it may hold tokens.
    #[serde(skip)]
    pub env: BTreeMap<String, Text>,
    #[serde(default)]
    pub(crate) expanded: Expanded,
    /// The job file, the site file, the templates and the files in `source`. Whoever may not read
    /// one of them may not read the record either.
    #[serde(skip)]
    pub read_from: Vec<PathBuf>,
    /// For each file in `{input}`, its content.
    pub templates: BTreeMap<String, Text>,
    /// The job file, the site file and the templates. The run has its own copy of what they say, so
    /// a later edit to them reaches no task.
    #[serde(default)]
    pub frozen_files: Vec<PathBuf>,
    pub(crate) sweep: Sweep,
    #[serde(deserialize_with = "crate::stored::resources")]
    pub(crate) resources: Resources,
    /// What a `resume` changes for all its tasks.
    #[serde(skip)]
    pub(crate) overrides: JobOverrides,
    pub at_once: Option<NonZeroU32>,
    pub launcher: LauncherSetting,
    pub launcher_options: Vec<String>,
    /// The flags for `bind`; `None` if ranks are not bound.
    pub bind: Option<Vec<String>>,
    pub watch: bool,
    pub scaling: Option<Scaling>,
    #[serde(rename = "notice")]
    pub checkpoint_signal: Option<CheckpointSignal>,
    pub background: Option<Background>,
    pub tool: Option<Tool>,
    #[serde(default)]
    pub tool_options: Vec<String>,
    pub container: Option<Container>,
    pub scheduler: Option<SchedulerKind>,
    pub scheduler_options: Vec<Directive>,
    /// The most tasks that the site takes in one array.
    pub array_size: Option<NonZeroU32>,
    /// `None` if nothing goes to scratch.
    pub stage: Option<Stage>,
    #[serde(deserialize_with = "crate::stored::metrics")]
    pub metrics: IndexMap<String, Metric>,
}

/// Which of a job's keys refer to variables. None does in a job that release 0.1.0 has frozen.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct Expanded {
    pub command: bool,
    pub setup: bool,
    pub env: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Stage {
    /// Its variables are those of the node.
    pub scratch: Option<String>,
    pub inputs: Vec<Text>,
    pub output: bool,
    pub reserve: Option<TimeLimit>,
}

#[derive(Debug, Clone)]
pub struct Task<'a> {
    pub job: &'a Job,
    pub index: u32,
    pub repeat: u32,
    pub params: Vec<(&'a str, Value)>,
}

/// What the placeholders stand for that the job does not settle.
#[derive(Debug, Clone, Default)]
pub struct Places {
    pub run: String,
    pub input: Option<PathBuf>,
    pub output: Option<PathBuf>,
    pub checkpoint: Option<PathBuf>,
}

impl Job {
    pub fn task_count(&self) -> u32 {
        self.sweep.len() as u32
    }

    pub fn repeats(&self) -> u32 {
        self.sweep.repeats
    }

    pub fn task(&self, index: u32) -> Task<'_> {
        let (repeat, params) = self.sweep.at(index);
        Task { job: self, index, repeat, params }
    }

    /// Those of the first repeat, from which the others differ only in their numbers.
    pub fn distinct_tasks(&self) -> impl Iterator<Item = Task<'_>> {
        (0..self.task_count() / self.repeats()).map(|index| self.task(index))
    }

    /// One task for each set of resources, and maybe more.
    pub fn representatives(&self) -> impl Iterator<Item = Task<'_>> {
        let differ = self.sweep.names().any(Resources::has_one_named);
        self.distinct_tasks().take(if differ { usize::MAX } else { 1 })
    }

    /// If tasks differ in their number of ranks, the most that any has on one node. Every rank then
    /// gets the share of one of those, or the smallest task's would get a whole node each.
    pub fn fullest_node_of_rank_sweep(
        &self,
        shape: impl Fn(&Resources) -> TaskShape,
    ) -> Option<u32> {
        let distinct = self.representatives().map(|task| task.resources()).unique();
        let shapes = distinct.map(|resources| shape(&resources)).collect_vec();
        let is_sweep = !shapes.iter().map(|shape| shape.ranks).all_equal();
        shapes.iter().map(|shape| shape.ranks_per_node).max().filter(|_| is_sweep)
    }

    /// `None` where the image chooses it.
    pub fn program(&self) -> Option<&Text> {
        self.command
            .first()
            .filter(|_| !self.container.as_ref().is_some_and(|image| image.runscript))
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

    /// Returns the arguments of `setup`, whose placeholders are the same for all tasks.
    pub fn setup_argv(&self, places: &Places) -> Vec<Expandable> {
        let task = self.task(0);
        let render = |text| task.render_expandable(text, places, self.expanded.setup);
        self.setup.iter().filter_map(render).collect()
    }

    /// Returns those variables of `env` that are the same for all tasks, by their outer names.
    pub fn env_for_all(&self, places: &Places) -> Vec<(&str, Expandable)> {
        let task = self.task(0);
        let common = self.env.iter().filter(|(_, text)| is_same_for_all(text));
        common.filter_map(|(name, text)| task.variable(name, text, places)).collect()
    }

    pub fn attempts(&self) -> u32 {
        self.checkpoint_signal.map_or(1, |notice| notice.attempts)
    }

    pub fn overrides(&self) -> &JobOverrides {
        &self.overrides
    }

    /// Changes resources for all tasks, whatever the job and its sweep say.
    pub fn apply_overrides(&mut self, changes: JobOverrides) -> Result<(), String> {
        changes
            .iter()
            .try_for_each(|(name, value)| Resources::default().set(name, value).map(drop))?;
        self.overrides.extend(changes);
        self.check_resources()
    }

    /// Whether it wants a rank on each GPU, without saying how many there are.
    pub fn takes_all_gpus(&self) -> bool {
        let counts = ["ranks", "ranks-per-node", "gpus-per-rank", "gpus-per-node"];
        self.launcher == LauncherSetting::Torch && !counts.iter().any(|name| self.sets(name))
    }

    /// Settles that, before the job is frozen. `nodes` holds unless the job gives their number.
    pub fn give_all_gpus(&mut self, nodes: u32, gpus_per_node: u32) {
        self.resources.gpus_per_node = Some(gpus_per_node).filter(|&gpus| gpus > 0);
        self.resources.nodes = self.resources.nodes.or(NonZeroU32::new(nodes));
    }

    pub fn names_nodes(&self) -> bool {
        self.sets(NODE_NAME)
    }

    fn sets(&self, resource: &str) -> bool {
        self.resources.has(resource)
            || self.sweep.names().any(|name| name.replace('_', "-") == resource)
    }

    pub(crate) fn check_resources(&self) -> Result<(), String> {
        let reserve = self.stage.as_ref().and_then(|stage| stage.reserve);
        let ahead = self.checkpoint_signal.and_then(|notice| notice.ahead);
        self.representatives().try_for_each(|task| {
            let resources = task.resources();
            let too_long = |(key, part): (&str, Option<TimeLimit>)| {
                let (part, time) = part.zip(resources.time)?;
                (part.duration() >= time.duration())
                    .then(|| format!("{key} = \"{part}\" leaves nothing of time = \"{time}\""))
            };
            let is_spread = resources.nodes.is_some_and(|nodes| nodes.get() > 1);
            let problem =
                [("stage.reserve", reserve), ("notice", ahead)].into_iter().find_map(too_long);
            let problem = problem.or(resources.check().err()).or_else(|| {
                (is_spread && self.launcher == LauncherSetting::Direct)
                    .then(|| "launcher = \"direct\" starts ranks on one node only".to_owned())
            });
            match problem {
                Some(why) if task.params.is_empty() => Err(why),
                Some(why) => Err(format!("in task {}, {why}", task.index)),
                None => Ok(()),
            }
        })
    }

    pub fn stages_output(&self) -> bool {
        self.stage.as_ref().is_some_and(|stage| stage.output)
    }

    /// A working directory that differs from task to task cannot be expected to exist.
    pub fn makes_workdir(&self) -> bool {
        self.workdir.placeholders().any(|(_, name)| name != "here")
    }

    pub fn mentions(&self, placeholder: &str) -> bool {
        let inputs = self.stage.iter().flat_map(|stage| &stage.inputs);
        let files = self.metrics.values().filter_map(|metric| metric.file.as_ref());
        let lists = self.command.iter().chain(&self.modules).chain([&self.workdir]).chain(inputs);
        let texts = lists.chain(self.env.values()).chain(self.templates.values()).chain(files);
        let mut texts = texts.chain(self.container.iter().flat_map(Container::texts));
        texts.any(|text| text.placeholders().any(|(_, name)| name == placeholder))
    }

    /// `None` for a text that differs from task to task.
    pub fn render_for_all(&self, text: &Text, places: &Places) -> Option<String> {
        is_same_for_all(text).then(|| self.task(0).render(text, places))
    }

    /// Refuses a metric whose file is the same for several tasks. If those run side by side, each
    /// could read another's value.
    pub fn check_metric_files_differ(&self) -> Result<(), String> {
        let is_shared = |file: &Text| {
            let path_in = |task: Task| {
                let own = Some(PathBuf::from(format!("/{}", task.index)));
                let places = Places {
                    input: own.clone(),
                    output: own.clone(),
                    checkpoint: own,
                    ..Places::default()
                };
                let path = PathBuf::from(task.render(file, &places));
                // A relative path is one in the task's own output.
                path.is_absolute().then_some(path)
            };
            !(0..self.task_count()).map_while(|index| path_in(self.task(index))).all_unique()
        };
        match self.metrics.iter().find(|(_, metric)| metric.file.as_ref().is_some_and(is_shared)) {
            Some((name, _)) if self.at_once != Some(NonZeroU32::MIN) => Err(format!(
                "metrics.{name}.file is one file for several tasks that may run at the same time; \
                 write it under {{output}}, put {{index}} into its name, or set at-once = 1"
            )),
            _ => Ok(()),
        }
    }

    /// Sweep keys that make the tasks differ in nothing.
    pub fn unused_axes(&self) -> impl Iterator<Item = &str> {
        let names = self.sweep.axes.keys().map(String::as_str);
        names.filter(|name| !Resources::has_one_named(name) && !self.mentions(name))
    }

    pub fn parameter_names(&self) -> impl Iterator<Item = &str> {
        self.sweep.names().unique()
    }
}

fn is_same_for_all(text: &Text) -> bool {
    text.placeholders().all(|(_, name)| OF_RUN.contains(&name))
}

impl<'a> Task<'a> {
    pub fn resources(&self) -> Resources {
        let mut resources = self.job.resources.clone();
        let own = self.params.iter().map(|(name, value)| (*name, value.as_str()));
        let amended = self.job.overrides.iter().map(|(name, value)| (&**name, &**value));
        for (name, value) in own.chain(amended) {
            // Every value was tried when the job was resolved or amended.
            let _ = resources.set(name, value);
        }
        if self.job.launcher == LauncherSetting::Torch {
            resources.with_a_rank_for_each_gpu()
        } else {
            resources
        }
    }

    /// `None` if it needs a place that `places` lacks.
    pub fn try_render(&self, text: &Text, places: &Places) -> Option<String> {
        text.render(|name| self.placeholder(name, places))
    }

    fn placeholder<'b>(&'b self, name: &str, places: &'b Places) -> Option<Cow<'b, str>> {
        let number = |number: u32| Some(Cow::Owned(number.to_string()));
        match name {
            "here" => Some(self.job.here.to_string_lossy()),
            "run" => Some(places.run.as_str().into()),
            "index" => number(self.index),
            "repeat" => number(self.repeat),
            "ranks" => number(self.resources().rank_count()),
            "grid" => Some(grid(self.resources().rank_count()).into()),
            "input" => places.input.as_deref().map(Path::to_string_lossy),
            "output" => places.output.as_deref().map(Path::to_string_lossy),
            "checkpoint" => places.checkpoint.as_deref().map(Path::to_string_lossy),
            _ => Some(self.params.iter().find(|(own, _)| *own == name)?.1.as_str().into()),
        }
    }

    /// A placeholder's value stays literal, also in a text that refers to variables.
    pub(crate) fn render_expandable(
        &self,
        text: &Text,
        places: &Places,
        refers_to_variables: bool,
    ) -> Option<Expandable> {
        if !refers_to_variables {
            return Some(Expandable::literal(&self.try_render(text, places)?));
        }
        let literal = |value: Cow<str>| Cow::Owned(Expandable::literal(&value).to_string());
        text.render(|name| self.placeholder(name, places).map(literal)).map(Expandable::new)
    }

    /// Returns the command's arguments for an attempt, which has all `places`.
    pub fn argv(&self, places: &Places) -> Vec<Expandable> {
        let render = |text| self.render_expandable(text, places, self.job.expanded.command);
        self.job.command.iter().filter_map(render).collect()
    }

    /// Returns the variables of `env` by their outer names, but for those that need other `places`.
    pub fn env(&self, places: &Places) -> Vec<(&'a str, Expandable)> {
        self.job.env.iter().filter_map(|(name, text)| self.variable(name, text, places)).collect()
    }

    fn variable(
        &self,
        name: &'a str,
        text: &Text,
        places: &Places,
    ) -> Option<(&'a str, Expandable)> {
        let value = self.render_expandable(text, places, self.job.expanded.env)?;
        Some((self.job.outer_name(name), value))
    }

    /// A text of the job, whose placeholders were checked against what is known where it is used.
    pub fn render(&self, text: &Text, places: &Places) -> String {
        self.try_render(text, places).unwrap_or_else(|| text.to_string())
    }

    pub fn path(&self, text: &Text, places: &Places) -> PathBuf {
        self.job.here.join(self.render(text, places)).components().collect()
    }
}

fn grid(ranks: u32) -> String {
    let (rows, columns) = squarest(ranks);
    format!("{rows},{columns}")
}
