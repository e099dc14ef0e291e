//! The tasks of a job, and the values of their placeholders.

use std::borrow::Cow;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use rankwise_model::bench::squarest;
use rankwise_model::job::TaskShape;

use crate::launcher::LauncherSetting;
use crate::sweep::Binding;
use crate::text::{SPREAD, without_spread};
use crate::{Expandable, Job, Resources, SnapshotPaths, Text, Value};

/// These have one value for the whole run.
pub(crate) const RUN_PLACEHOLDERS: [&str; 2] = ["here", "run"];
/// These follow from a task's index.
pub(crate) const TASK_PLACEHOLDERS: [&str; 4] = ["index", "repeat", "ranks", "grid"];
/// These have a value only once an attempt starts.
pub(crate) const ATTEMPT_PLACEHOLDERS: [&str; 3] = ["input", "output", "checkpoint"];

#[derive(Debug, Clone)]
pub struct Task<'a> {
    pub job: &'a Job,
    pub index: u32,
    pub repeat: u32,
    pub params: Vec<(&'a str, Value)>,
}

/// The run's name and an attempt's directories, which the job itself does not determine.
#[derive(Debug, Clone, Default)]
pub struct TaskDirs {
    pub run: String,
    pub input: Option<PathBuf>,
    pub output: Option<PathBuf>,
    pub checkpoint: Option<PathBuf>,
    /// Without this, paths lead to the user's own files, also in a job that has a snapshot.
    pub snapshot: Option<SnapshotPaths>,
}

impl TaskDirs {
    /// Returns the path under which a task finds one of the user's files.
    pub fn place_of(&self, original: &Path) -> PathBuf {
        self.snapshot.as_ref().map_or_else(|| original.to_owned(), |it| it.place_of(original))
    }
}

impl Job {
    /// Returns a task as this job has it, or as the earlier revision does under which it has run.
    pub fn task(&self, index: u32) -> Task<'_> {
        let Some(revision) = &self.revision else { return self.task_at(index, index) };
        let ran_earlier =
            revision.ran_under.get(index as usize).is_some_and(|&it| it < revision.number);
        match (revision.positions[index as usize], &revision.previous) {
            (Some(position), _) if !ran_earlier => self.task_at(index, position),
            (_, previous) => {
                previous.as_ref().expect("a revision is opened with the one before").task(index)
            }
        }
    }

    pub(crate) fn task_at(&self, index: u32, position: u32) -> Task<'_> {
        let (repeat, params) = self.sweep.at(position);
        Task { job: self, index, repeat, params }
    }

    /// Returns the tasks of the first repeat. The others differ from these only in their numbers.
    pub fn distinct_tasks(&self) -> impl Iterator<Item = Task<'_>> {
        let combinations = self.sweep.len() as u32 / self.repeats();
        let position =
            |index| self.revision.as_ref().map_or(Some(index), |it| it.positions[index as usize]);
        let in_first_repeat =
            move |index| Some((index, position(index).filter(|&it| it < combinations)?));
        let tasks = (0..self.task_count()).filter_map(in_first_repeat).take(combinations as usize);
        tasks.map(|(index, position)| self.task_at(index, position))
    }

    /// Returns at least one task for each distinct set of resources.
    pub fn representatives(&self) -> impl Iterator<Item = Task<'_>> {
        let differ = self.sweep.names().any(Resources::is_key);
        self.distinct_tasks().take(if differ { usize::MAX } else { 1 })
    }

    /// Returns the most ranks that any task has on one node, if the tasks differ in their number of
    /// ranks. Every rank then gets the share of one of those, since the ranks of the smallest task
    /// would otherwise get a whole node each.
    pub fn fullest_node_of_rank_sweep(
        &self,
        shape: impl Fn(&Resources) -> TaskShape,
    ) -> Option<u32> {
        let distinct = self.representatives().map(|task| task.resources()).unique();
        let shapes = distinct.map(|resources| shape(&resources)).collect_vec();
        if shapes.iter().map(|shape| shape.ranks).all_equal() {
            return None;
        }
        shapes.iter().map(|shape| shape.ranks_per_node).max()
    }

    /// Returns the arguments of `setup`, whose placeholders are the same for all tasks.
    pub fn setup_argv(&self, dirs: &TaskDirs) -> Vec<Expandable> {
        let task = self.task_at(0, 0);
        let render = |text| task.render_expandable(text, dirs, self.expanded.setup);
        self.setup.iter().filter_map(render).collect()
    }

    /// Returns those variables of `env` that are the same for all tasks, by their outer names.
    pub fn env_for_all(&self, dirs: &TaskDirs) -> Vec<(&str, Expandable)> {
        let task = self.task_at(0, 0);
        let common = self.env.iter().filter(|(_, text)| self.is_same_for_all(text));
        common.filter_map(|(name, text)| task.env_entry(name, text, dirs)).collect()
    }

    /// Renders a text, or returns `None` if it differs from task to task.
    pub fn render_for_all(&self, text: &Text, dirs: &TaskDirs) -> Option<String> {
        self.is_same_for_all(text).then(|| self.task_at(0, 0).render(text, dirs))
    }

    fn is_same_for_all(&self, text: &Text) -> bool {
        self.sweep.placeholders_in(text).all(|(_, name)| RUN_PLACEHOLDERS.contains(&name))
    }

    /// Returns whether a text depends on the task, and not only on its directories.
    pub(crate) fn differs_between_tasks(&self, text: &Text) -> bool {
        let differs = |name| TASK_PLACEHOLDERS.contains(&name) || self.sweep.is_in_any_task(name);
        self.sweep.placeholders_in(text).any(|(_, name)| differs(name))
    }
}

impl<'a> Task<'a> {
    pub fn resources(&self) -> Resources {
        let mut resources = self.job.resources.clone();
        for (name, value) in &self.params {
            // Every value was checked when the job was resolved.
            let _ = resources.set(name, value.as_str());
        }
        let resources = resources.with_overrides(&self.job.overrides);
        if self.job.launcher == LauncherSetting::Torch {
            resources.with_a_rank_for_each_gpu()
        } else {
            resources
        }
    }

    /// Renders a text, or returns `None` if it needs a directory that `dirs` lacks.
    pub fn try_render(&self, text: &Text, dirs: &TaskDirs) -> Option<String> {
        text.render(|name| self.placeholder(name, dirs))
    }

    fn placeholder<'b>(&'b self, name: &str, dirs: &'b TaskDirs) -> Option<Cow<'b, str>> {
        let number = |number: u32| Some(Cow::Owned(number.to_string()));
        match name {
            "here" => Some(dirs.place_of(&self.job.here).to_string_lossy().into_owned().into()),
            "run" => Some(dirs.run.as_str().into()),
            "index" => number(self.index),
            "repeat" => number(self.repeat),
            "ranks" => number(self.resources().rank_count()),
            "grid" => Some(grid(self.resources().rank_count()).into()),
            "input" => dirs.input.as_deref().map(Path::to_string_lossy),
            "output" => dirs.output.as_deref().map(Path::to_string_lossy),
            "checkpoint" => dirs.checkpoint.as_deref().map(Path::to_string_lossy),
            _ => {
                let value = self.parameter(without_spread(name))?;
                Some(match value {
                    Value::List(_) if self.is_spread(name) => value.items().iter().join(" ").into(),
                    _ => value.as_str().into(),
                })
            }
        }
    }

    fn parameter(&self, name: &str) -> Option<&Value> {
        self.params.iter().find(|(own, _)| *own == name).map(|(_, value)| value)
    }

    /// Returns whether a placeholder stands for the items of its value, which may be none.
    fn is_spread(&self, placeholder: &str) -> bool {
        placeholder.ends_with(SPREAD) || self.job.on_off_flags.contains(placeholder)
    }

    /// Renders a text for later expansion. A placeholder's value stays literal, also if the text
    /// `refers_to_variables`.
    pub(crate) fn render_expandable(
        &self,
        text: &Text,
        dirs: &TaskDirs,
        refers_to_variables: bool,
    ) -> Option<Expandable> {
        if !refers_to_variables {
            return Some(Expandable::literal(&self.try_render(text, dirs)?));
        }
        let literal = |value: Cow<str>| Cow::Owned(Expandable::literal(&value).to_string());
        text.render(|name| self.placeholder(name, dirs).map(literal)).map(Expandable::new)
    }

    /// Returns the command of an attempt. `dirs` must have all its directories.
    pub fn argv(&self, dirs: &TaskDirs) -> Vec<Expandable> {
        let mut argv = Vec::new();
        for text in &self.job.command {
            if let Some(name) = text.only_placeholder().filter(|name| self.is_spread(name))
                && let Some(value) = self.parameter(without_spread(name))
            {
                argv.extend(value.items().iter().map(|item| Expandable::literal(item.as_str())));
            } else {
                argv.extend(self.render_expandable(text, dirs, self.job.expanded.command));
            }
        }
        argv
    }

    /// Returns the flags for `bind`, of which later ones win, or `None` if binding is turned off.
    pub fn bind_flags(&self) -> Option<Vec<String>> {
        // Every binding was checked when the job was resolved.
        self.try_bind_flags().unwrap_or_default()
    }

    pub(crate) fn try_bind_flags(&self) -> Result<Option<Vec<String>>, String> {
        let Job { bind, swept_launch, here, .. } = self.job;
        let render = |text| self.render(text, &TaskDirs::default());
        let whole = swept_launch.bind.as_ref().map(render).unwrap_or_default();
        let (Some(common), Binding::On(own)) = (bind, Binding::parse(&whole)?) else {
            return Ok(None);
        };
        let with_path = |flag: String| match flag.strip_prefix("--config=").map(|it| here.join(it))
        {
            Some(file) if file.is_file() => format!("--config={}", file.display()),
            _ => flag,
        };
        // An option with an empty value keeps its default.
        let options = swept_launch.bind_options.iter().map(render).filter(|it| !it.ends_with('='));
        Ok(Some(
            common.iter().cloned().chain(own.into_iter().chain(options).map(with_path)).collect(),
        ))
    }

    /// A command that starts its own ranks is not bound, since it would hand one rank's thread count to
    /// them all.
    pub fn binds_ranks(&self) -> bool {
        self.job.launcher != LauncherSetting::None && self.bind_flags().is_some()
    }

    pub fn launcher_options(&self, dirs: &TaskDirs) -> Vec<String> {
        // Every value was checked when the job was resolved.
        self.try_launcher_options(dirs).unwrap_or_default()
    }

    /// A parameter that is a whole word may hold any number of options.
    pub(crate) fn try_launcher_options(&self, dirs: &TaskDirs) -> Result<Vec<String>, String> {
        let mut options = self.job.launcher_options.clone();
        for text in &self.job.swept_launch.launcher_options {
            match text.only_placeholder().and_then(|name| self.parameter(without_spread(name))) {
                Some(list @ Value::List(_)) => {
                    options.extend(list.items().iter().map(Value::to_string));
                }
                Some(value) => {
                    options.extend(shell_words::split(value.as_str()).map_err(|_| {
                        format!("a quote in the launcher's options {value} is not closed. Add it.")
                    })?)
                }
                None => options.push(self.render(text, dirs)),
            }
        }
        // The launcher would take any other word for the program.
        match options.first().filter(|_| !self.job.swept_launch.launcher_options.is_empty()) {
            Some(word) if !word.starts_with('-') => Err(format!(
                "the launcher's options start with {word:?}, which is no option. Write them as in \
                 \"--cpu-bind=cores\"."
            )),
            _ => Ok(options),
        }
    }

    /// Returns the variables of `[env]` by their outer names, except those that need a directory
    /// that `dirs` lacks.
    pub fn env(&self, dirs: &TaskDirs) -> Vec<(&'a str, Expandable)> {
        self.job.env.iter().filter_map(|(name, text)| self.env_entry(name, text, dirs)).collect()
    }

    fn env_entry(
        &self,
        name: &'a str,
        text: &Text,
        dirs: &TaskDirs,
    ) -> Option<(&'a str, Expandable)> {
        let value = self.render_expandable(text, dirs, self.job.expanded.env)?;
        Some((self.job.outer_name(name), value))
    }

    /// Renders a text of the job. Its placeholders were checked when the job was resolved.
    pub fn render(&self, text: &Text, dirs: &TaskDirs) -> String {
        self.try_render(text, dirs).unwrap_or_else(|| text.to_string())
    }

    /// Renders a text as an absolute path. What a snapshot lacks is looked for, or created, among the
    /// user's own files.
    pub fn path(&self, text: &Text, dirs: &TaskDirs) -> PathBuf {
        let path: PathBuf =
            dirs.place_of(&self.job.here).join(self.render(text, dirs)).components().collect();
        let original = dirs.snapshot.as_ref().and_then(|snapshot| snapshot.original_of(&path));
        original.filter(|_| !path.exists()).unwrap_or(path)
    }
}

fn grid(ranks: u32) -> String {
    let (rows, columns) = squarest(ranks);
    format!("{rows},{columns}")
}
