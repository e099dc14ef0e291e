//! Reads from a record what was run and how, for "What differed" and for masking secrets.

use std::collections::BTreeMap;

use itertools::Itertools;
use rankwise_jobs::{Job, Metric, Task, Text};
use rankwise_model::job::Invocation;
use rankwise_model::run::Header;
use rankwise_record::JobRecord;
use serde::Serialize;
use serde_json::Value as Json;

use crate::secrets::{Masker, Secrets};
use crate::task::configuration::{Configuration, Topic};

const LOADED_MODULES: &str = "LOADEDMODULES";

/// These variables only number a job or a step, so they differ between any two.
const JOB_IDS: [&str; 3] = ["SLURM_JOB_ID", "SLURM_STEP_ID", "PBS_JOBID"];

/// The keys of a job that have a topic of their own, or that cannot change a result.
const KEYS_LEFT_OUT: [&str; 18] = [
    "name",
    "command",
    "script",
    "output-dir",
    "setup",
    "modules",
    "templates",
    "frozen-files",
    "sweep",
    "resources",
    "metrics",
    "array-size",
    "started-in",
    "found-gpus",
    "snapshot",
    "on-off-flags",
    "after",
    "revision",
];

/// Describes a run that is no job, such as one of `bench` or `watch`.
pub(super) fn of_single_launch(header: &Header) -> Configuration {
    let mut configuration = Configuration::default();
    let command = without_run_dir(&command_line(header));
    configuration.set_lists(Topic::Commands, [("command", command)]);
    configuration.set_only(Topic::Release, [&header.version]);
    set_env(&mut configuration, header.environment.iter().collect());
    configuration
}

/// Describes what all tasks of a job have in common. Placeholders are left unfilled, because
/// those such as `{output}` differ between any two tasks, and parameters are compared by themselves.
pub(super) fn of_job(job: &Job, header: &Header, has_env: bool) -> Configuration {
    let mut configuration = Configuration::default();
    let commands = [("command", strings(&job.command)), ("setup command", strings(&job.setup))];
    configuration.set_lists(Topic::Commands, commands);
    configuration.set_only(Topic::Modules, &job.modules);
    configuration.set(Topic::Templates, &job.templates);
    if has_env {
        configuration.set(Topic::Env, &job.env);
    } else {
        configuration.is_incomplete = true;
    }
    configuration.depends_on_repeat = job.mentions("repeat") || job.mentions("index");
    let definitions = job.metrics.iter().map(|(name, metric)| (name, definition(metric)));
    configuration.set(Topic::MetricDefinitions, definitions);
    configuration.set_lists(Topic::JobKeys, other_keys(job));
    configuration.set_only(Topic::Release, [&header.version]);
    configuration
}

/// Describes what is a task's own. `invocation` is that of its latest attempt.
pub(super) fn of_task(
    task: &Task,
    header: &Header,
    invocation: Option<&Invocation>,
) -> Configuration {
    let mut configuration = Configuration::default();
    configuration.set_lists(Topic::Resources, fields(&task.resources()));
    // The value includes the name, by which a secret parameter is recognised.
    let parameters = task.params.iter().map(|(name, value)| (name, format!("{name}={value}")));
    configuration.set(Topic::Parameters, parameters);
    if let Some(Invocation { environment, .. }) = invocation {
        // An attempt records only the variables that rankwise set; the others are inherited.
        let env = header.environment.iter().chain(environment);
        let env = env.filter(|(name, _)| !task.job.env.contains_key(*name));
        set_env(&mut configuration, env.collect());
    }
    configuration
}

/// Learns the secrets from every text of a job that can hold one, or a placeholder for one.
/// `added_envs` has the variables that resumes have added.
pub(super) fn learn_secrets(
    job: &Job,
    added_envs: &[BTreeMap<String, Text>],
    secrets: &mut Secrets,
) {
    secrets.learn(&strings(&job.command));
    secrets.learn(&strings(&job.setup));
    for (name, value) in added_envs.iter().flatten().chain(&job.env) {
        secrets.learn(&[format!("{name}={value}")]);
    }
    for template in job.templates.values() {
        secrets.learn_text(template.as_str());
    }
    for (_, value) in other_keys(job) {
        secrets.learn(&value);
    }
}

impl Masker {
    /// Returns the masker for text about a job that is shared apart from a report.
    pub fn of_job(job: &Job, record: &JobRecord) -> Self {
        let mut secrets = Secrets::default();
        learn_secrets(job, &record.all_added_envs(), &mut secrets);
        Self::new(secrets)
    }
}

/// Returns the arguments that started the run, without the directory of the program.
pub(super) fn command_line(header: &Header) -> Vec<String> {
    let mut argv = header.command.clone();
    if let Some(program) = argv.first_mut()
        && let Some((_, name)) = program.rsplit_once('/')
    {
        *program = name.to_owned();
    }
    argv
}

/// Removes `--run-dir`, which differs between any two runs and explains nothing.
fn without_run_dir(argv: &[String]) -> Vec<String> {
    let mut kept = argv.to_vec();
    let mut own_options = argv.iter().take_while(|argument| *argument != "--");
    if let Some(start) = own_options.position(|option| option.starts_with("--run-dir")) {
        let length = if argv[start].contains('=') { 1 } else { 2 };
        kept.drain(start..argv.len().min(start + length));
    }
    kept
}

fn set_env(configuration: &mut Configuration, mut env: BTreeMap<&String, &String>) {
    let modules = env.remove(&LOADED_MODULES.to_owned());
    configuration.set_only(Topic::LoadedModules, modules.iter().flat_map(|list| list.split(':')));
    env.retain(|name, _| !JOB_IDS.contains(&name.as_str()));
    configuration.set(Topic::Environment, env);
}

/// Describes how a metric is read. How it is judged does not change its value.
fn definition(metric: &Metric) -> String {
    let reading = fields(metric).filter(|(key, _)| !["better", "weak-scaling"].contains(&&**key));
    reading.flat_map(|(_, strings)| strings).join(" ")
}

/// Returns the keys without a topic. They come from the serialised job, so a new key needs no code here.
fn other_keys(job: &Job) -> impl Iterator<Item = (String, Vec<String>)> {
    let others = fields(job).filter(|(key, _)| !KEYS_LEFT_OUT.contains(&key.as_str()));
    others.map(|(key, value)| (if key == "here" { "directory".to_owned() } else { key }, value))
}

/// Returns the fields of a struct by their names in the record, each as a list of words.
fn fields<T: Serialize>(value: &T) -> impl Iterator<Item = (String, Vec<String>)> + use<T> {
    let fields = match serde_json::to_value(value) {
        Ok(Json::Object(fields)) => fields,
        _ => serde_json::Map::new(),
    };
    fields.into_iter().map(|(name, value)| (name, flattened(value)))
}

fn flattened(value: Json) -> Vec<String> {
    match value {
        Json::Null => Vec::new(),
        Json::String(text) => vec![text],
        Json::Array(values) => values.into_iter().flat_map(flattened).collect(),
        Json::Object(fields) => {
            let named = |(name, value)| {
                flattened(value).into_iter().map(move |word| format!("{name}={word}"))
            };
            fields.into_iter().flat_map(named).collect()
        }
        Json::Bool(_) | Json::Number(_) => vec![value.to_string()],
    }
}

fn strings(texts: &[Text]) -> Vec<String> {
    texts.iter().map(Text::to_string).collect()
}
