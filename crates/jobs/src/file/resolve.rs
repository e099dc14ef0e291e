//! Merges layers of keys into one checked [`Job`].

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use itertools::Itertools;
use rankwise_linux::process_env;
use rankwise_model::hardware::HostList;
use rustix::fs::Access;

use super::error::Result;
use super::keys::Either;
use super::launch::{self, CheckBind};
use super::layer::{Key, Layer};
use super::layers::Layers;
use super::required_files::RequiredFiles;
use super::resolver::Resolver;
use super::scope::Scope;
use super::{conflicts, default_name, env, parameters};
use crate::container::Container;
use crate::job::ExpandedKeys;
use crate::launcher::{LauncherSetting, launcher_named};
use crate::scheduler::Directive;
use crate::{CheckpointSignal, Job, Metric, NodeChoice, Resources, Stage, Text, scheduler, shell};

/// A job, with the lines that name the files that it needs.
pub struct ResolvedJob<'a> {
    pub job: Job,
    required: RequiredFiles<'a>,
}

impl ResolvedJob<'_> {
    /// Checks that the inputs and the program exist. A `setup` may have to make them first.
    pub fn check_files(&self) -> Result<()> {
        self.required.check(&self.job)
    }
}

/// Merges and checks the layers, of which the later ones win.
pub fn resolve<'a>(layers: &'a [Layer], check_bind: &CheckBind) -> Result<ResolvedJob<'a>> {
    let layers = Layers(layers);
    let resolver = Resolver { layers, sweep: parameters::sweep(layers)? };
    let written_command = layers.last("command", |keys| &keys.command);
    let written_setup = layers.last("setup", |keys| &keys.setup);
    let written_workdir = layers.last("workdir", |keys| &keys.workdir);

    let mut required = RequiredFiles {
        workdir: written_workdir.clone().map(|(key, _)| key),
        command: written_command.clone().map(|(key, _)| key),
        ..RequiredFiles::default()
    };
    for (key, path) in layers.joined("stage.inputs", |keys| &keys.stage.inputs) {
        let path = resolver.path(&key, path, Scope::Task)?;
        required.inputs.push((key, path));
    }
    let container = resolver.container(written_command.is_some(), &mut required)?;
    let expands_command = matches!(written_command, Some((_, Either::Short(_))));
    let mut command = resolver.argv(&written_command, Scope::Attempt)?;
    if written_command.is_some() || container.is_some() {
        command.extend(resolver.appended_arguments(expands_command)?);
    }
    let program = match (&container, command.first()) {
        (Some(container), _) if container.runscript => &container.image,
        (_, Some(program)) => program,
        _ => {
            return Err(layers.main().key("command").error(
                "the job has no command. Add one at the top, as in command = [\"python\", \
                 \"train.py\"].",
            ));
        }
    };
    let stage = resolver.stage(&required)?;
    let source: Vec<_> =
        layers.joined("source", |keys| &keys.source).map(shell_file).try_collect()?;
    let templates = resolver.templates()?;
    let layer_files = layers.0.iter().filter_map(|layer| layer.file.clone());
    let cases_file = match layers.last("cases", |keys| &keys.cases) {
        Some((key, Either::Short(file))) => Some(key.path_to(file)),
        _ => None,
    };
    let frozen_files = layer_files.chain(templates.files).chain(cases_file).collect_vec();
    let launch = resolver.launch(check_bind)?;

    let mut job = Job {
        name: resolver.name(program, &command)?,
        here: layers.main().folder.clone(),
        setup: resolver.argv(&written_setup, Scope::Run)?,
        workdir: match written_workdir {
            Some((key, path)) => resolver.path(&key, path, Scope::Attempt)?,
            None => Text::new("."),
        },
        snapshot: None,
        output_dir: resolver.output_dir()?,
        modules: resolver.modules()?,
        env: resolver.env()?,
        expanded: ExpandedKeys {
            command: expands_command,
            setup: matches!(written_setup, Some((_, Either::Short(_)))),
            env: true,
        },
        templates: templates.texts,
        read_from: frozen_files.iter().chain(&source).cloned().collect(),
        frozen_files: frozen_files.iter().filter_map(|file| recordable_path(file)).collect(),
        source,
        resources: resolver.resources(),
        overrides: Default::default(),
        at_once: layers.value(|keys| &keys.at_once),
        launcher: resolver.launcher(program, container.as_ref())?,
        launcher_options: launch.launcher_options,
        scaling: layers.value(|keys| &keys.scaling),
        checkpoint_signal: resolver.checkpoint_signal(),
        hang_timeout: layers.value(|keys| &keys.hang_timeout),
        preflight: layers.value(|keys| &keys.preflight).unwrap_or(false),
        background: layers.value(|keys| &keys.background),
        tool: layers.value(|keys| &keys.tool),
        tool_options: resolver.options("tool-options", |keys| &keys.tool_options)?,
        bind: launch.bind,
        swept_launch: launch.swept,
        watch: layers.value(|keys| &keys.watch).unwrap_or(true),
        sample_interval: layers.value(|keys| &keys.sample_interval),
        profile: layers.value(|keys| &keys.profile).unwrap_or(true),
        scheduler: layers.value(|keys| &keys.scheduler.kind),
        scheduler_options: resolver.scheduler_options()?,
        array_size: layers.value(|keys| &keys.scheduler.array_size),
        node_choice: resolver.node_choice()?,
        cpus_per_core: layers.value(|keys| &keys.scheduler.cpus_per_core),
        metrics: resolver.metrics(stage.is_some())?,
        stage,
        container,
        command,
        script: None,
        started_in: None,
        after: Vec::new(),
        held_for: Vec::new(),
        found_gpus: None,
        revision: None,
        on_off_flags: resolver.sweep.on_off_flags(),
        sweep: resolver.sweep,
    };
    launch::apply_sweep(&mut job, layers, check_bind)?;
    if let Some((key, true)) = layers.last("snapshot", |keys| &keys.snapshot) {
        job.add_snapshot().map_err(|why| key.error(why))?;
    }
    conflicts::check(&job, layers)?;
    log::debug!("the job has {} tasks, and was read from {frozen_files:?}", job.task_count());
    Ok(ResolvedJob { job, required })
}

impl Resolver<'_> {
    fn name(&self, program: &Text, command: &[Text]) -> Result<String> {
        let Some((key, name)) = self.layers.last("name", |keys| &keys.name) else {
            let name = match &self.layers.main().file {
                Some(file) => file.file_stem().map(|stem| stem.to_string_lossy().into_owned()),
                None => {
                    let argv = [program].into_iter().chain(command.iter().skip(1));
                    default_name::of_command(&argv.map(Text::as_str).collect_vec())
                }
            };
            return Ok(name.as_deref().unwrap_or("job").replace(char::is_control, " "));
        };
        if name.is_empty() || name.contains(char::is_control) {
            return Err(
                key.error(format!("the job's name cannot be {name:?}. Write a name on one line."))
            );
        }
        Ok(name.clone())
    }

    fn output_dir(&self) -> Result<Option<PathBuf>> {
        let Some((key, written)) = self.layers.last("output-dir", |keys| &keys.output_dir) else {
            return Ok(None);
        };
        if let Some((_, name)) = Text::new(written).placeholders().next() {
            return Err(key.error(format!(
                "{{{name}}} is not replaced in output-dir. Remove it, since each attempt gets its \
                 own directory there anyway."
            )));
        }
        let expanded = shell::expand(written, &process_env()).map_err(|name| {
            key.error(format!("${name} is not set. Set it, or write the path out."))
        })?;
        let path: PathBuf = key.path_to(&expanded).components().collect();
        if path.to_str().is_none_or(|text| text.contains(char::is_control)) {
            return Err(key.error(format!("output-dir cannot be {path:?}. Choose a plainer path.")));
        }
        // Finding this out after the job has waited in the queue would cost hours.
        let existing = path.ancestors().find(|folder| folder.exists()).unwrap_or(&path);
        if !existing.is_dir() || rustix::fs::access(existing, Access::WRITE_OK).is_err() {
            let existing = existing.display();
            return Err(key.error(format!("{existing} is no directory that you can write to.")));
        }
        Ok(Some(path))
    }

    fn modules(&self) -> Result<Vec<Text>> {
        let mut modules = Vec::new();
        for (key, names) in self.strings_to_split("modules", |keys| &keys.modules)? {
            for name in names.split_whitespace() {
                modules.push(self.text(&key, name, Scope::Task)?);
            }
        }
        Ok(modules)
    }

    fn env(&self) -> Result<BTreeMap<String, Text>> {
        let mut written = IndexMap::new();
        for (name, (key, scalar)) in self.layers.merged("env", |keys| &keys.env) {
            env::check_name(name).map_err(|why| key.error(why))?;
            let text = self.text(&key, key.value(scalar)?.as_str(), Scope::Attempt)?;
            written.insert(name, (key, text));
        }
        env::inline(&written)
    }

    fn resources(&self) -> Resources {
        let layers = self.layers.0.iter();
        layers.fold(Resources::default(), |base, layer| layer.keys.resources.clone().over(base))
    }

    fn launcher(&self, program: &Text, container: Option<&Container>) -> Result<LauncherSetting> {
        match self.layers.last("launcher", |keys| &keys.launcher) {
            Some((
                key,
                LauncherSetting::Mpirun | LauncherSetting::Aprun | LauncherSetting::Direct,
            )) if container.is_some_and(Container::is_pyxis) => {
                Err(key.error("only srun can start ranks under pyxis. Remove launcher."))
            }
            // A command that is itself a launcher starts its own ranks.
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

    fn scheduler_options(&self) -> Result<Vec<Directive>> {
        let kind = self.layers.value(|keys| &keys.scheduler.kind);
        let mut options = Vec::new();
        for (key, text) in self.layers.joined("scheduler.options", |keys| &keys.scheduler.options) {
            options.push(scheduler::user_directive(text, kind).map_err(|why| key.error(why))?);
        }
        Ok(options)
    }

    fn node_choice(&self) -> Result<NodeChoice> {
        let hosts = |key: Key, text: &str| match text {
            "" => Ok(HostList::default()),
            _ => text.parse::<HostList>().map_err(|error| key.error(format!("{error}."))),
        };
        let mut excluded = Vec::new();
        for (key, text) in self.layers.joined("scheduler.exclude", |keys| &keys.scheduler.exclude) {
            // An empty entry takes back those before it.
            if text.is_empty() {
                excluded.clear();
            }
            excluded.extend(hosts(key, text)?.0);
        }
        let nodelist = self.layers.last("scheduler.nodelist", |keys| &keys.scheduler.nodelist);
        Ok(NodeChoice {
            exclude: excluded.into_iter().collect(),
            nodelist: nodelist.map(|(key, text)| hosts(key, text)).transpose()?.unwrap_or_default(),
            reservation: self.layers.value(|keys| &keys.scheduler.reservation),
        })
    }

    fn stage(&self, required: &RequiredFiles) -> Result<Option<Stage>> {
        let stage = Stage {
            scratch: self.scratch()?,
            inputs: required.inputs.iter().map(|(_, path)| path.clone()).collect(),
            output: self.layers.value(|keys| &keys.stage.output).unwrap_or(false),
            reserve: self.layers.value(|keys| &keys.stage.reserve),
        };
        Ok((stage.output || !stage.inputs.is_empty()).then_some(stage))
    }

    fn scratch(&self) -> Result<Option<String>> {
        let Some((key, path)) = self.layers.last("stage.scratch", |keys| &keys.stage.scratch)
        else {
            return Ok(None);
        };
        if let Some((_, name)) = Text::new(path).placeholders().next() {
            return Err(key.error(format!(
                "{{{name}}} is not replaced in scratch. Remove it, since each attempt gets its \
                 own directory there anyway."
            )));
        }
        let is_of_node = path.starts_with('$');
        Ok(Some(if is_of_node { path.clone() } else { key.path_to(path).display().to_string() }))
    }

    fn metrics(&self, is_staged: bool) -> Result<IndexMap<String, Metric>> {
        let mut metrics = IndexMap::new();
        for (name, (key, metric)) in self.layers.merged("metrics", |keys| &keys.metrics) {
            if let Some(file) = &metric.file {
                let key = key.child("file");
                if is_staged && file.placeholders().any(|(_, name)| name == "input") {
                    return Err(key.error(
                        "{input} is on scratch, which is removed before metrics are read. Write \
                         the file to {output}.",
                    ));
                }
                self.text(&key, file.as_str(), Scope::Attempt)?;
            }
            metrics.insert(name.to_owned(), metric.clone());
        }
        Ok(metrics)
    }
}

/// Checks one of the files under `source`, and returns its path.
fn shell_file((key, written): (Key, &str)) -> Result<PathBuf> {
    let path = key.path_to(written);
    if !path.is_file() {
        return Err(key.error(format!(
            "there is no file {}. The key source names shell files, not commands.",
            path.display()
        )));
    }
    let bytes = std::fs::read(&path)
        .map_err(|error| key.error(format!("{} cannot be read: {error}.", path.display())))?;
    // bash would make the CR a part of every value.
    if bytes.starts_with(b"\xef\xbb\xbf") || bytes.windows(2).any(|pair| pair == b"\r\n") {
        return Err(key.error(format!(
            "{written} is in Windows format, which bash cannot read. Run dos2unix on it."
        )));
    }
    Ok(path)
}

/// Returns the path without links, as git knows the file, or `None` if JSON cannot hold it.
fn recordable_path(file: &Path) -> Option<PathBuf> {
    file.canonicalize().ok().filter(|path| path.to_str().is_some())
}
