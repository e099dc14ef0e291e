//! Which job to run: a file, a command, and flags that beat the file.

use std::num::NonZeroU32;
use std::path::PathBuf;

use rankwise_jobs::keys::{Container, Either, JobFile, Scalar, Stage};
use rankwise_jobs::launcher::LauncherSetting;
use rankwise_jobs::{Layer, ResolvedJob, Signal, TimeLimit, Value};
use rankwise_model::bench::Scaling;
use rankwise_model::check::NODE_NAME;
use rankwise_model::hardware::HostList;
use rankwise_model::job::Tool;
use rankwise_record::Location;

use super::metrics::MetricFlags;
use super::sweep::SweepFlag;
use super::{BindingFlags, ResourceFlags, SiteFlags, named};
use crate::exit::BadInput;
use crate::output;

const LONG: &str = "Work that is longer than the time limit";
const SWEEP: &str = "Tasks";

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("what").args(["file", "command"]).required(true))]
pub struct JobFlags {
    /// A job file; rankwise init writes one
    #[arg(value_name = "JOB.toml")]
    file: Option<PathBuf>,

    /// In place of a file, the program and its arguments
    #[arg(value_name = "COMMAND", last = true)]
    command: Vec<String>,

    #[command(flatten)]
    site: SiteFlags,

    /// Record the run here [default: a new directory under ./rankwise-runs]
    #[arg(long, value_name = "DIR")]
    run_dir: Option<PathBuf>,

    /// The job's name
    #[arg(long)]
    name: Option<String>,

    /// Run each rank in this container image
    #[arg(long, value_name = "IMAGE")]
    image: Option<String>,

    /// Check or profile each rank with compute-sanitizer, Nsight Systems or Nsight Compute
    #[arg(long, value_name = "NAME", value_parser = named::<Tool>(), ignore_case = true)]
    tool: Option<Tool>,

    /// What starts the ranks
    #[arg(long, value_name = "NAME", value_parser = named::<LauncherSetting>(), ignore_case = true)]
    launcher: Option<LauncherSetting>,

    /// Leave the ranks unbound
    #[arg(long)]
    no_bind: bool,

    /// Leave the GPUs and processes unsampled
    #[arg(long)]
    no_watch: bool,

    /// Values for {NAME}, as lr=0.1,0.01 or seed=1-16:4; day=2024-01, is a list; may be repeated
    ///
    /// As in Hydra, commas inside brackets or quotes do not split, and range(0,4) is 0,1,2,3.
    #[arg(short, long, value_name = "NAME=VALUES", value_parser = SweepFlag::parse, help_heading = SWEEP)]
    sweep: Vec<SweepFlag>,

    /// Run each combination this often
    #[arg(short, long, value_name = "N", help_heading = SWEEP)]
    repeats: Option<NonZeroU32>,

    /// Make a sweep over ranks a scaling study
    #[arg(long, value_name = "KIND", value_parser = named::<Scaling>(), ignore_case = true, help_heading = SWEEP)]
    scaling: Option<Scaling>,

    /// The most tasks at the same time
    #[arg(long, value_name = "N", help_heading = SWEEP)]
    at_once: Option<NonZeroU32>,

    /// Copy this to {input} on every node's scratch; may be repeated
    #[arg(long, value_name = "PATH", help_heading = SWEEP)]
    input: Vec<String>,

    #[command(flatten)]
    metrics: MetricFlags,

    /// How often a task may start, if it runs out of time or is preempted
    #[arg(long, value_name = "N", help_heading = LONG)]
    attempts: Option<NonZeroU32>,

    /// What the workers get ahead of the limit, and on preemption [default: TERM]
    #[arg(long, value_name = "NAME", help_heading = LONG)]
    signal: Option<Signal>,

    /// How long they then have [default: a tenth of the limit, from 15s to 5m]
    #[arg(long, value_name = "TIME", help_heading = LONG)]
    notice: Option<TimeLimit>,

    #[command(flatten)]
    resources: ResourceFlags,
}

impl JobFlags {
    pub fn location(&self) -> Location {
        self.run_dir.clone().map(Location::In).unwrap_or_default()
    }

    pub fn layers(&self, each_node: Option<&HostList>) -> anyhow::Result<Vec<Layer>> {
        if let Some(word) =
            self.file.as_ref().filter(|file| !file.exists() && file.extension().is_none())
        {
            let word = word.display();
            return Err(BadInput(format!(
                "there is no job file {word}; to run a program, write -- {word}"
            ))
            .into());
        }
        let mut keys = self.keys();
        let names = |hosts: &HostList| {
            hosts.0.iter().map(|name| Scalar::Value(Value::Text(name.clone()))).collect()
        };
        keys.sweep
            .extend(each_node.map(|hosts| (NODE_NAME.to_owned(), Either::Long(names(hosts)))));
        let mut layers = self.site.layers(self.file.as_deref(), keys)?;
        if self.metrics.has_settings() {
            // The flags may speak of a metric from any layer, and a layer replaces a metric whole.
            let mut metrics = rankwise_jobs::resolve(&layers, &check_bind)?.job.metrics;
            self.metrics.apply(&mut metrics)?;
            let keys = JobFile { metrics, ..JobFile::default() };
            layers.push(Layer::of_flags(keys, std::env::current_dir()?));
        }
        Ok(layers)
    }

    fn keys(&self) -> JobFile {
        let words = self.command.iter().map(|word| Scalar::Value(Value::Text(word.clone())));
        JobFile {
            name: self.name.clone(),
            command: self.file.is_none().then(|| Either::Long(words.collect())),
            launcher: self.launcher,
            bind: self.no_bind.then_some(Either::Short(false)),
            watch: self.no_watch.then_some(false),
            sweep: self.sweep.iter().map(|flag| (flag.name.clone(), flag.axis())).collect(),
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
            ..JobFile::default()
        }
    }
}

/// The job, with the files that it needs unless its `setup` may make them.
pub fn resolve(layers: &[Layer]) -> anyhow::Result<ResolvedJob<'_>> {
    let described = rankwise_jobs::resolve(layers, &check_bind)?;
    if described.job.setup.is_empty() {
        described.check_files()?;
    }
    for name in described.job.unused_axes() {
        output::note(format_args!(
            "warning: nothing mentions {{{name}}}, so its values change nothing"
        ));
    }
    Ok(described)
}

/// `bind`'s own parser has the last word on its options.
pub fn check_bind(flags: &[String]) -> Result<(), String> {
    let bind = BindingFlags::parse(flags).map_err(|error| {
        let said = error.to_string();
        let lines = said.trim_start_matches("error: ").lines().map(str::trim);
        lines.take_while(|line| !line.is_empty()).collect::<Vec<_>>().join(" ")
    })?;
    bind.request().map(drop).map_err(|refusal| refusal.to_string())
}
