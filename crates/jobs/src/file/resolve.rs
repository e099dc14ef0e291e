//! From layers of keys to one checked [`Job`].

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use itertools::Itertools;

use super::keys::{Either, JobFile, Names, Words};
use super::layer::{Key, line_at, read_text};
use super::layers::Layers;
use super::needs::Needs;
use super::parameters::{self, Scope};
use super::{JobError, Layer, clashes, env, is_variable, words};
use crate::container::Container;
use crate::job::Expanded;
use crate::launcher::{LauncherSetting, launcher_named};
use crate::sweep::Sweep;
use crate::{CheckpointSignal, Job, Metric, Resources, Stage, Text, scheduler};

type Result<T> = std::result::Result<T, JobError>;

/// What the refusal of a string that is too long to split calls its parts.
const WORDS: &str = "words in the strings of one key";

/// A job, and where its parts were written.
pub struct ResolvedJob<'a> {
    pub job: Job,
    needs: Needs<'a>,
}

impl ResolvedJob<'_> {
    /// Looks for the inputs and the program, which a `setup` may have to make first.
    pub fn check_files(&self) -> Result<()> {
        self.needs.check(&self.job)
    }
}

/// Later layers win. `check_bind` says what is wrong with flags for `bind`.
pub fn resolve<'a>(
    layers: &'a [Layer],
    check_bind: &dyn Fn(&[String]) -> std::result::Result<(), String>,
) -> Result<ResolvedJob<'a>> {
    let layers = Layers(layers);
    let resolver = Resolver { layers, sweep: parameters::sweep(layers)? };
    let main = layers.main();
    let written = layers.last("command", |keys| &keys.command);
    let workdir = layers.last("workdir", |keys| &keys.workdir);
    let inputs = layers.joined("stage.inputs", |keys| &keys.stage.inputs);
    let mut needs = Needs {
        inputs: inputs
            .map(|(key, path)| Ok((key.clone(), resolver.path(&key, path, Scope::Task)?)))
            .collect::<Result<_>>()?,
        workdir: workdir.clone().map(|(key, _)| key),
        command: written.clone().map(|(key, _)| key),
        ..Needs::default()
    };
    let container = resolver.container(written.is_some(), &mut needs)?;
    let command = written
        .clone()
        .map_or(Ok(Vec::new()), |(key, words)| resolver.words(&key, words, Scope::Attempt))?;
    let runscript = container.as_ref().filter(|container| container.runscript);
    let Some(program) = runscript.map(|container| &container.image).or(command.first()) else {
        let fix = "add one at the top, as in command = [\"python\", \"train.py\"]";
        return Err(main.key("command").problem(format!("the job has no command; {fix}")));
    };
    let stage = resolver.stage(&needs)?;
    let setup = layers.last("setup", |keys| &keys.setup);
    let options = layers.joined("scheduler.options", |keys| &keys.scheduler.options);
    let kind = layers.value(|keys| &keys.scheduler.kind);
    let is_string = |words: &Option<(Key, &Words)>| matches!(words, Some((_, Either::Short(_))));
    let expanded = Expanded { command: is_string(&written), setup: is_string(&setup), env: true };
    let source: Vec<_> =
        layers.joined("source", |keys| &keys.source).map(shell_file).try_collect()?;
    let mut frozen_files = layers.0.iter().filter_map(|layer| layer.file.clone()).collect_vec();
    let job = Job {
        name: resolver.name(program)?,
        here: main.folder.clone(),
        setup: setup
            .map_or(Ok(Vec::new()), |(key, words)| resolver.words(&key, words, Scope::Run))?,
        workdir: workdir
            .map_or(Ok(Text::new(".")), |(key, path)| resolver.path(&key, path, Scope::Attempt))?,
        modules: resolver.modules()?,
        env: resolver.env()?,
        expanded,
        templates: resolver.templates(&mut frozen_files)?,
        read_from: frozen_files.iter().chain(&source).cloned().collect(),
        frozen_files: frozen_files.iter().filter_map(|file| recordable_path(file)).collect(),
        source,
        resources: layers
            .0
            .iter()
            .fold(Resources::default(), |base, layer| layer.keys.resources.clone().over(base)),
        overrides: Default::default(),
        at_once: layers.value(|keys| &keys.at_once),
        launcher: resolver.launcher(program, container.as_ref())?,
        launcher_options: resolver.options("launcher-options", |keys| &keys.launcher_options)?,
        scaling: layers.value(|keys| &keys.scaling),
        checkpoint_signal: resolver.checkpoint_signal(),
        background: layers.value(|keys| &keys.background),
        tool: layers.value(|keys| &keys.tool),
        tool_options: resolver.options("tool-options", |keys| &keys.tool_options)?,
        bind: resolver.bind(check_bind)?,
        watch: layers.value(|keys| &keys.watch).unwrap_or(true),
        scheduler: kind,
        scheduler_options: options
            .map(|(key, text)| {
                scheduler::user_directive(text, kind).map_err(|why| key.problem(why))
            })
            .try_collect()?,
        array_size: layers.value(|keys| &keys.scheduler.array_size),
        metrics: resolver.metrics(stage.is_some())?,
        stage,
        container,
        command,
        sweep: resolver.sweep,
    };
    check_resources(&job, layers)?;
    clashes::check(&job, layers)?;
    if let Some((key, _)) = layers.last("scaling", |keys| &keys.scaling)
        && job.representatives().map(|task| task.resources().rank_count()).all_equal()
    {
        return Err(key.problem(
            "a study needs several numbers of ranks; add ranks = [1, 2, 4] under [sweep]",
        ));
    }
    Ok(ResolvedJob { job, needs })
}

pub(super) struct Resolver<'a> {
    pub layers: Layers<'a>,
    sweep: Sweep,
}

impl<'a> Resolver<'a> {
    pub(super) fn text(&self, key: &Key, written: &str, scope: Scope) -> Result<Text> {
        let text = Text::new(written);
        scope.check(&text, &self.sweep).map_err(|(_, why)| key.problem(why))?;
        Ok(text)
    }

    /// Relative to the job's directory, or absolute. That directory's own name is never rendered.
    pub(super) fn path(&self, key: &Key, written: &str, scope: Scope) -> Result<Text> {
        if written.starts_with('$') {
            let fix = "write the path out, or give it in the site file";
            return Err(key.problem(format!("the variable in {written} is not expanded; {fix}")));
        }
        let is_jobs = key.layer.folder == self.layers.main().folder && !written.starts_with("~/");
        if is_jobs || written.starts_with('{') {
            self.text(key, written, scope)
        } else {
            let (start, rest) =
                written.strip_prefix("~/").map_or(("", written), |rest| ("~/", rest));
            let start = PathBuf::from(Text::escape(&key.path_to(start).to_string_lossy()));
            self.text(key, &start.join(rest).to_string_lossy(), scope)
        }
    }

    fn words(&self, key: &Key, written: &Words, scope: Scope) -> Result<Vec<Text>> {
        let mut words: Vec<_> = match written {
            Either::Short(text) => {
                key.check_count(text.split_whitespace(), WORDS)?;
                let words = words::split_expandable(text).map_err(|why| key.problem(why))?;
                words.iter().map(|word| self.text(key, word, scope)).try_collect()?
            }
            Either::Long(list) => {
                let keyed = list.iter().enumerate().map(|(at, word)| (key.child(at), word));
                keyed
                    .map(|(key, word)| self.text(&key, key.value(word)?.as_str(), scope))
                    .try_collect()?
            }
        };
        if words.first().is_none_or(|program| program.as_str().is_empty()) {
            return Err(key.problem("it names no program"));
        }
        if let Some(rest) = words[0].as_str().strip_prefix("~/") {
            words[0] = match written {
                Either::Short(_) => Text::new(format!("${{HOME}}/{rest}")),
                Either::Long(_) => self.path(key, words[0].as_str(), scope)?,
            };
        }
        Ok(words)
    }

    /// Strings that are each split into words.
    pub(super) fn options(
        &self,
        path: &'a str,
        of: impl Fn(&'a JobFile) -> &'a Option<Names>,
    ) -> Result<Vec<String>> {
        let split = |(key, text): (Key, &str)| words::split(text).map_err(|why| key.problem(why));
        self.strings_of_words(path, of)?.into_iter().map(split).flatten_ok().collect()
    }

    fn modules(&self) -> Result<Vec<Text>> {
        let mut modules = Vec::new();
        for (key, names) in self.strings_of_words("modules", |keys| &keys.modules)? {
            for name in names.split_whitespace() {
                modules.push(self.text(&key, name, Scope::Task)?);
            }
        }
        Ok(modules)
    }

    /// The strings that the layers have under one key, unless they hold too many words in all.
    fn strings_of_words(
        &self,
        path: &'a str,
        of: impl Fn(&'a JobFile) -> &'a Option<Names>,
    ) -> Result<Vec<(Key<'a>, &'a str)>> {
        let strings = self.layers.joined(path, of).collect_vec();
        if let Some((key, _)) = strings.last() {
            key.check_count(strings.iter().flat_map(|(_, text)| text.split_whitespace()), WORDS)?;
        }
        Ok(strings)
    }

    /// A command that is a launcher starts its own ranks.
    fn launcher(&self, program: &Text, container: Option<&Container>) -> Result<LauncherSetting> {
        match self.layers.last("launcher", |keys| &keys.launcher) {
            Some((
                key,
                LauncherSetting::Mpirun | LauncherSetting::Aprun | LauncherSetting::Direct,
            )) if container.is_some_and(Container::is_pyxis) => {
                Err(key.problem("only srun can start ranks under pyxis; leave out launcher"))
            }
            _ if launcher_named(program.as_str()).is_some() => Ok(LauncherSetting::None),
            named => Ok(named.map_or_else(LauncherSetting::default, |(_, &launcher)| launcher)),
        }
    }

    fn checkpoint_signal(&self) -> Option<CheckpointSignal> {
        let signal = self.layers.value(|keys| &keys.signal);
        let ahead = self.layers.value(|keys| &keys.notice);
        let attempts = self.layers.value(|keys| &keys.attempts).map_or(1, u32::from);
        let is_wanted = signal.is_some() || ahead.is_some() || attempts > 1;
        is_wanted.then(|| CheckpointSignal { signal: signal.unwrap_or_default(), ahead, attempts })
    }

    fn name(&self, program: &Text) -> Result<String> {
        match self.layers.last("name", |keys| &keys.name) {
            Some((key, name)) if name.is_empty() || name.contains(char::is_control) => {
                Err(key.problem("a name needs one line of text"))
            }
            Some((_, name)) => Ok(name.clone()),
            None => {
                let file =
                    self.layers.main().file.as_deref().unwrap_or(Path::new(program.as_str()));
                Ok(file
                    .file_stem()
                    .unwrap_or("job".as_ref())
                    .to_string_lossy()
                    .replace(char::is_control, " "))
            }
        }
    }

    fn env(&self) -> Result<BTreeMap<String, Text>> {
        let variable = |(name, (key, scalar)): (&'a str, (Key<'a>, _))| {
            if !is_variable(name) {
                return Err(key.problem(format!("{name:?} is no name for a variable")));
            }
            let text = self.text(&key, key.value(scalar)?.as_str(), Scope::Attempt)?;
            Ok((name, (key, text)))
        };
        let written = self.layers.merged("env", |keys| &keys.env).into_iter().map(variable);
        env::inline(&written.try_collect()?)
    }

    /// It adds the templates' files to `read_from`.
    fn templates(&self, read_from: &mut Vec<PathBuf>) -> Result<BTreeMap<String, Text>> {
        let mut templates = BTreeMap::new();
        let Some((key, written)) = self.layers.last("templates", |keys| &keys.templates) else {
            return Ok(templates);
        };
        let files = match written {
            Either::Short(paths) => {
                let name = |path: &str| path.rsplit('/').next().unwrap_or(path).to_owned();
                paths
                    .items()
                    .iter()
                    .enumerate()
                    .map(|(at, path)| (key.child(at), name(path), path))
                    .collect_vec()
            }
            Either::Long(table) => {
                table.iter().map(|(name, path)| (key.child(name), name.clone(), path)).collect()
            }
        };
        for (key, name, written) in files {
            let path = key.path_to(written);
            let text = read_text(&path)
                .map_err(|error| key.problem(format!("{}: {error}", path.display())))?;
            let text = Text::new(text);
            Scope::Attempt.check(&text, &self.sweep).map_err(|(at, why)| {
                JobError::new(
                    format_args!("{}:{}", path.display(), line_at(text.as_str(), at)),
                    why,
                )
            })?;
            read_from.push(path);
            if Path::new(&name).file_name() != Some(name.as_ref()) {
                return Err(
                    key.problem(format!("{name:?} must be a file's name, without a directory"))
                );
            } else if templates.insert(name.clone(), text).is_some() {
                let fix = "write templates as a table of new name = file";
                return Err(key.problem(format!("two templates would be {{input}}/{name}; {fix}")));
            }
        }
        Ok(templates)
    }

    fn bind(
        &self,
        check: &dyn Fn(&[String]) -> std::result::Result<(), String>,
    ) -> Result<Option<Vec<String>>> {
        let mut flags = Some(IndexMap::new());
        for layer in self.layers.0 {
            match &layer.keys.bind {
                Some(Either::Short(false)) => flags = None,
                Some(Either::Short(true)) => drop(flags.get_or_insert_default()),
                Some(Either::Long(options)) => {
                    for (name, value) in options.given() {
                        let key = layer.key("bind").child(name);
                        let file = Some(key.path_to(value))
                            .filter(|file| name == "config" && file.is_file());
                        let flag = format!("--{name}={}", file.unwrap_or(value.into()).display());
                        check(std::slice::from_ref(&flag)).map_err(|why| key.problem(why))?;
                        flags.get_or_insert_default().insert(name, flag);
                    }
                }
                None => {}
            }
        }
        Ok(flags.map(|flags| flags.into_values().collect()))
    }

    fn stage(&self, needs: &Needs) -> Result<Option<Stage>> {
        let scratch = self.layers.last("stage.scratch", |keys| &keys.stage.scratch);
        if let Some((key, path)) = &scratch
            && let Some((_, name)) = Text::new(*path).placeholders().next()
        {
            let why = "each attempt gets a directory of its own in it anyway";
            return Err(key.problem(format!("{{{name}}} is not replaced in scratch; {why}")));
        }
        let anchored = |(key, path): (Key, &String)| {
            if path.starts_with('$') {
                path.clone()
            } else {
                key.path_to(path).display().to_string()
            }
        };
        let stage = Stage {
            scratch: scratch.map(anchored),
            inputs: needs.inputs.iter().map(|(_, path)| path.clone()).collect(),
            output: self.layers.value(|keys| &keys.stage.output).unwrap_or(false),
            reserve: self.layers.value(|keys| &keys.stage.reserve),
        };
        Ok((stage.output || !stage.inputs.is_empty()).then_some(stage))
    }

    fn metrics(&self, is_staged: bool) -> Result<IndexMap<String, Metric>> {
        let checked = |(name, (key, metric)): (&str, (Key, &Metric))| {
            let mut files = metric.file.iter();
            files.try_for_each(|file| {
                let key = key.child("file");
                if is_staged && file.placeholders().any(|(_, name)| name == "input") {
                    return Err(
                        key.problem("{input} is gone with the scratch; write the file to {output}")
                    );
                }
                self.text(&key, file.as_str(), Scope::Attempt).map(drop)
            })?;
            Ok((name.to_owned(), metric.clone()))
        };
        self.layers.merged("metrics", |keys| &keys.metrics).into_iter().map(checked).collect()
    }
}

fn shell_file((key, written): (Key, &str)) -> Result<PathBuf> {
    let path = key.path_to(written);
    match path.is_file().then(|| std::fs::read(&path)) {
        // bash would make the CR a part of every value.
        Some(Ok(bytes))
            if bytes.starts_with(b"\xef\xbb\xbf")
                || bytes.windows(2).any(|pair| pair == b"\r\n") =>
        {
            Err(key.problem(format!(
                "bash cannot read {written} as Windows saved it; run dos2unix on it"
            )))
        }
        Some(Ok(_)) => Ok(path),
        Some(Err(error)) => Err(key.problem(format!("{}: {error}", path.display()))),
        None => Err(key.problem(format!(
            "there is no file {}; source names shell files, not commands",
            path.display()
        ))),
    }
}

fn check_resources(job: &Job, layers: Layers) -> Result<()> {
    for layer in layers.0 {
        let (key, resources) = (layer.key("resources"), &layer.keys.resources);
        resources.check_names().map_err(|why| key.problem(why))?;
        let mut overruled = job.parameter_names().filter(|name| resources.has(name));
        if let Some(name) = overruled.next().filter(|_| layer.file.is_none()) {
            return Err(key.problem(format!(
                "the sweep or the cases set {name} for each task; change it there, or with --sweep"
            )));
        }
    }
    let with_resources =
        layers.0.iter().rfind(|layer| layer.keys.resources != Resources::default());
    let key = with_resources.map_or(layers.main().key("sweep"), |layer| layer.key("resources"));
    job.check_resources().map_err(|why| key.problem(why))
}

/// The path without links, as git knows the file. `None` if JSON cannot hold it.
fn recordable_path(file: &Path) -> Option<PathBuf> {
    file.canonicalize().ok().filter(|path| path.to_str().is_some())
}
