//! The flags that describe a job: a file or a command, and settings that override the file.

use std::num::NonZeroU32;
use std::path::{Path, PathBuf};

use clap::error::{ContextKind, ContextValue};
use rankwise_jobs::keys::{BindSetting, Container, Either, JobFile, Scalar, Stage, Tree};
use rankwise_jobs::launcher::LauncherSetting;
use rankwise_jobs::sbatch::Directives;
use rankwise_jobs::{
    Job, Layer, ResolvedJob, ScriptCall, Signal, TimeLimit, Value, is_batch_script, shell,
};
use rankwise_model::bench::Scaling;
use rankwise_model::check::NODE_NAME;
use rankwise_model::hardware::HostList;
use rankwise_model::job::Tool;
use rankwise_record::Location;

use super::metrics::MetricFlags;
use super::sweep::SweepFlag;
use super::{BindingFlags, EnvFlags, NodeChoiceFlags, ResourceFlags, SiteFlags, TaskFlag, named};
use crate::exit::BadInput;
use crate::output;

const CHECKPOINT_HEADING: &str = "Work that is longer than the time limit";
const SWEEP_HEADING: &str = "Tasks";

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("what").args(["file", "command"]).multiple(true).required(true))]
#[command(mut_arg("task", |flag| flag.help("Start only these tasks, such as 7 or 0-3,7; resume starts the others").help_heading(SWEEP_HEADING)))]
pub struct JobFlags {
    /// A job file, which rankwise init writes, or a batch script with its arguments
    #[arg(value_name = "JOB")]
    file: Option<PathBuf>,

    /// The program and its arguments, instead of a job file; after a job file, more arguments for its command
    #[arg(value_name = "COMMAND", last = true)]
    command: Vec<String>,

    #[command(flatten)]
    site: SiteFlags,

    #[command(flatten)]
    env: EnvFlags,

    /// Record the run here [default: a new directory under ./rankwise-runs]
    #[arg(long, value_name = "DIR")]
    run_dir: Option<PathBuf>,

    /// The job's name
    #[arg(long)]
    name: Option<String>,

    /// Override a batch script's directives, as in --sbatch='-N 4 --array=3,7'; may be repeated
    #[arg(long, value_name = "OPTIONS", allow_hyphen_values = true, value_parser = sbatch_arguments)]
    sbatch: Vec<SbatchArguments>,

    /// Run all tasks from a copy of the code as it is now, whatever is edited later
    #[arg(long)]
    snapshot: bool,

    /// Check each task's nodes before its command, and submit it again without a node that fails
    #[arg(long)]
    preflight: bool,

    /// Run each rank in this container image
    #[arg(long, value_name = "IMAGE")]
    image: Option<String>,

    /// Check or profile each rank with compute-sanitizer, Nsight Systems or Nsight Compute
    #[arg(long, value_name = "NAME", value_parser = named::<Tool>(), ignore_case = true)]
    tool: Option<Tool>,

    /// The program that starts the ranks
    #[arg(long, value_name = "NAME", value_parser = named::<LauncherSetting>(), ignore_case = true)]
    launcher: Option<LauncherSetting>,

    /// Do not bind the ranks to cores and GPUs
    #[arg(long)]
    no_bind: bool,

    /// Do not sample the GPUs and processes
    #[arg(long)]
    no_watch: bool,

    /// Do not sample the program's stacks
    #[arg(long)]
    no_profile: bool,

    /// Values for {NAME}, as lr=0.1,0.01 or seed=1-16:4; day=2024-01, is a list; may be repeated
    ///
    /// Ranges may have fractions, as in 0.1-0.5:0.1. As in Hydra, commas inside brackets or quotes do
    /// not split, and range(0,4) is 0,1,2,3. With --samples, values are drawn from uniform(0,1),
    /// loguniform(1e-5,1e-2), int(uniform(1,8)) and choice(a,b). amp=--amp, turns a flag on and off.
    #[arg(short, long, value_name = "NAME=VALUES", value_parser = SweepFlag::parse, help_heading = SWEEP_HEADING)]
    sweep: Vec<SweepFlag>,

    /// Draw from the sweep's distributions N times
    #[arg(long, value_name = "N", help_heading = SWEEP_HEADING)]
    samples: Option<NonZeroU32>,

    /// Draw other samples [default: 0]
    #[arg(long, value_name = "N", help_heading = SWEEP_HEADING)]
    sweep_seed: Option<u64>,

    /// Take values that change together from a CSV file, with a column for each {NAME}
    #[arg(long, value_name = "FILE", help_heading = SWEEP_HEADING)]
    cases: Option<String>,

    /// Run each combination of values N times
    #[arg(short, long, value_name = "N", help_heading = SWEEP_HEADING)]
    repeats: Option<NonZeroU32>,

    /// Make a sweep over ranks a scaling study
    #[arg(long, value_name = "KIND", value_parser = named::<Scaling>(), ignore_case = true, help_heading = SWEEP_HEADING)]
    scaling: Option<Scaling>,

    /// Run at most N tasks at the same time
    #[arg(long, value_name = "N", help_heading = SWEEP_HEADING)]
    at_once: Option<NonZeroU32>,

    #[command(flatten)]
    pub task: TaskFlag,

    /// Copy this file or directory to {input} on every node's scratch; may be repeated
    #[arg(long, value_name = "PATH", help_heading = SWEEP_HEADING)]
    input: Vec<String>,

    #[command(flatten)]
    metrics: MetricFlags,

    /// Start a task up to N times if it runs out of time, hangs or is preempted
    #[arg(long, value_name = "N", help_heading = CHECKPOINT_HEADING)]
    attempts: Option<NonZeroU32>,

    /// End a task that has hung for this long, such as 10m [default: only report it]
    #[arg(long, value_name = "TIME", help_heading = CHECKPOINT_HEADING)]
    hang_timeout: Option<TimeLimit>,

    /// The checkpoint signal, sent before the time limit and on preemption [default: TERM]
    #[arg(long, value_name = "NAME", help_heading = CHECKPOINT_HEADING)]
    signal: Option<Signal>,

    /// The time between that signal and the stop [default: a tenth of the limit, from 15s to 5m]
    #[arg(long, value_name = "TIME", help_heading = CHECKPOINT_HEADING)]
    notice: Option<TimeLimit>,

    #[command(flatten)]
    resources: ResourceFlags,
}

#[derive(Clone)]
struct SbatchArguments(Vec<String>);

fn sbatch_arguments(text: &str) -> Result<SbatchArguments, &'static str> {
    let arguments = Directives::arguments_of(text).map(SbatchArguments);
    arguments.ok_or("write sbatch's options as they would stand after #SBATCH, each with its value")
}

impl JobFlags {
    pub fn location(&self) -> Location {
        self.run_dir.clone().map(Location::In).unwrap_or_default()
    }

    pub fn file(&self) -> Option<&Path> {
        self.file.as_deref()
    }

    /// Names the site file, unless `--site` does.
    pub fn set_default_site(&mut self, file: PathBuf) {
        self.site.site.get_or_insert(file);
    }

    /// Returns the names of the variables that `--env` sets.
    pub fn variable_names(&self) -> impl Iterator<Item = &String> {
        self.env.variables().iter().map(|(name, _)| name)
    }

    /// Returns the job's file if it is a batch script.
    pub fn script(&self) -> Option<&Path> {
        self.file.as_deref().filter(|file| is_batch_script(file))
    }

    /// Makes the job for the batch script in `file`, which has this `text`.
    pub fn script_job(
        &self,
        file: &Path,
        text: &[u8],
        nodes: &NodeChoiceFlags,
    ) -> anyhow::Result<Job> {
        if let Some(flag) = self.first_flag_of_job_files() {
            return Err(only_for_job_files(flag, file).into());
        }
        let mut keys = JobFile { scheduler: nodes.keys(), ..self.keys() };
        self.metrics.apply(&mut keys.metrics)?;
        let sbatch_options: Vec<_> = self.sbatch.iter().flat_map(|it| it.0.clone()).collect();
        let call =
            ScriptCall { file, text, arguments: &self.command, sbatch_options: &sbatch_options };
        Ok(Job::of_script(call, keys, std::env::current_dir()?)?)
    }

    /// Returns a flag that says how the ranks are started, which a batch script says itself.
    fn first_flag_of_job_files(&self) -> Option<&'static str> {
        let flags = [
            ("--snapshot", self.snapshot),
            ("--preflight", self.preflight),
            ("--image", self.image.is_some()),
            ("--tool", self.tool.is_some()),
            ("--launcher", self.launcher.is_some()),
            ("--sweep", !self.sweep.is_empty()),
            ("--samples", self.samples.is_some()),
            ("--sweep-seed", self.sweep_seed.is_some()),
            ("--cases", self.cases.is_some()),
            ("--repeats", self.repeats.is_some()),
            ("--scaling", self.scaling.is_some()),
            ("--at-once", self.at_once.is_some()),
            ("--input", !self.input.is_empty()),
            ("--attempts", self.attempts.is_some()),
            ("--hang-timeout", self.hang_timeout.is_some()),
            ("--signal", self.signal.is_some()),
            ("--notice", self.notice.is_some()),
        ];
        let mut all =
            flags.into_iter().chain(self.site.given()).chain(self.resources.sizes_given());
        all.find(|&(_, is_given)| is_given).map(|(flag, _)| flag)
    }

    pub fn layers(
        &self,
        each_node: Option<&HostList>,
        nodes: &NodeChoiceFlags,
    ) -> anyhow::Result<Vec<Layer>> {
        if let Some(word) =
            self.file.as_ref().filter(|file| !file.exists() && file.extension().is_none())
        {
            let word = word.display();
            return Err(BadInput(format!(
                "there is no job file {word}. To run a program, put -- before it: -- {word}"
            ))
            .into());
        }
        if !self.sbatch.is_empty() {
            let message = "--sbatch applies only to a batch script. In a job file, put sbatch's \
                           options into scheduler.options.";
            return Err(BadInput(message.to_owned()).into());
        }
        let mut keys = JobFile { scheduler: nodes.keys(), ..self.keys() };
        if self.file.is_some() {
            keys.arguments.clone_from(&self.command);
        }
        if let Some(hosts) = each_node {
            let hosts = scalars(&hosts.0).into_iter().map(Tree::Scalar);
            keys.sweep.insert(NODE_NAME.to_owned(), Tree::List(hosts.collect()));
        }
        let mut layers = self.site.layers(self.file.as_deref(), keys)?;
        if self.metrics.has_settings() {
            // The flags may refer to a metric from any layer, and a layer replaces a metric whole.
            let mut metrics = rankwise_jobs::resolve(&layers, &check_bind)?.job.metrics;
            self.metrics.apply(&mut metrics)?;
            let keys = JobFile { metrics, ..JobFile::default() };
            layers.push(Layer::of_flags(keys, std::env::current_dir()?));
        }
        Ok(layers)
    }

    fn keys(&self) -> JobFile {
        JobFile {
            name: self.name.clone(),
            command: self.file.is_none().then(|| Either::Long(scalars(&self.command))),
            env: self.env.keys(),
            snapshot: self.snapshot.then_some(true),
            preflight: self.preflight.then_some(true),
            launcher: self.launcher,
            bind: self.no_bind.then_some(Either::Short(BindSetting::Switch(false))),
            watch: self.no_watch.then_some(false),
            profile: self.no_profile.then_some(false),
            sweep: self.sweep.iter().map(SweepFlag::entry).collect(),
            samples: self.samples,
            sweep_seed: self.sweep_seed,
            cases: self.cases.clone().map(Either::Short),
            repeats: self.repeats,
            scaling: self.scaling,
            at_once: self.at_once,
            metrics: self.metrics.new_metrics(),
            stage: Stage { inputs: Some(Either::Long(self.input.clone())), ..Stage::default() },
            resources: self.resources.resources(),
            container: Container { image: self.image.clone(), ..Container::default() },
            tool: self.tool,
            signal: self.signal,
            notice: self.notice,
            attempts: self.attempts,
            hang_timeout: self.hang_timeout,
            ..JobFile::default()
        }
    }
}

pub fn only_for_job_files(flag: &str, script: &Path) -> BadInput {
    let script = script.to_string_lossy();
    BadInput(format!(
        "{flag} does not apply to a batch script, which runs as it is written. Override its \
         directives, as in --sbatch='-N 4', or make a job file of it with: rankwise init --from {}",
        shell::quote(&script)
    ))
}

fn scalars(texts: &[String]) -> Vec<Scalar> {
    texts.iter().map(|text| Scalar::Value(Value::Text(text.clone()))).collect()
}

/// Resolves the job, and checks that its files exist unless its `setup` may make them.
pub fn resolve(layers: &[Layer]) -> anyhow::Result<ResolvedJob<'_>> {
    let resolved = rankwise_jobs::resolve(layers, &check_bind)?;
    if resolved.job.setup.is_empty() {
        resolved.check_files()?;
    }
    for name in resolved.job.unused_axes() {
        output::note(format_args!(
            "warning: the job never uses {{{name}}}, so the values of {name} have no effect. Put \
             {{{name}}} into the command, or remove it from the sweep."
        ));
    }
    for (name, metric) in &resolved.job.metrics {
        if let Some(group) = metric.step_taken_as_value().filter(|group| !name.contains(group)) {
            output::note(format_args!(
                "warning: the metric {name} is its pattern's first group, which is named {group}. To take \
                 another group, write that as (?<value>...)."
            ));
        }
    }
    Ok(resolved)
}

/// Checks the job file's `[bind]` with the parser of `rankwise bind` itself.
pub fn check_bind(flags: &[String]) -> Result<(), String> {
    let bind = BindingFlags::parse(flags).map_err(|error| {
        if let Some(value) = error.get(ContextKind::InvalidValue)
            && let Some(ContextValue::Strings(valid)) = error.get(ContextKind::ValidValue)
            && !valid.is_empty()
        {
            let flag = error.get(ContextKind::InvalidArg).map(ToString::to_string);
            let key =
                flag.as_deref().and_then(|flag| flag.trim_start_matches('-').split(' ').next());
            let key = key.unwrap_or("this key");
            return format!("{key} cannot be '{value}'. Write one of {}.", valid.join(", "));
        }
        let message = error.to_string();
        let lines = message.trim_start_matches("error: ").lines().map(str::trim);
        lines.take_while(|line| !line.is_empty()).collect::<Vec<_>>().join(" ")
    })?;
    bind.request().map(drop).map_err(|refusal| refusal.to_string())
}
