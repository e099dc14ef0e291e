//! Reads from a record what was run and how, for "What differed" and for masking secrets.

use std::collections::BTreeMap;

use itertools::Itertools;
use rankwise_analysis::{Configuration, Secrets, Topic};
use rankwise_jobs::{Job, Metric, Task, Text};
use rankwise_model::job::Invocation;
use rankwise_model::run::Header;
use serde::Serialize;
use serde_json::Value as Json;

const LOADED_MODULES: &str = "LOADEDMODULES";

/// These variables only number a job or a step, so they differ between any two.
const JOB_IDS: [&str; 3] = ["SLURM_JOB_ID", "SLURM_STEP_ID", "PBS_JOBID"];

/// The keys of a job that have a topic of their own, or that cannot change a result.
const KEYS_LEFT_OUT: [&str; 10] = [
    "name",
    "command",
    "setup",
    "modules",
    "templates",
    "frozen-files",
    "sweep",
    "resources",
    "metrics",
    "array-size",
];

/// Describes a run that is no job, such as one of `bench` or `watch`.
pub(super) fn of_single_launch(header: &Header) -> Configuration {
    let mut configuration = Configuration::default();
    let command = without_run_dir(&command_line(header));
    configuration.set_lists(Topic::Commands, [("command", command)]);
    configuration.set_only(Topic::Release, [&header.version]);
    set_variables(&mut configuration, header.environment.iter().collect());
    configuration
}

/// Describes what all tasks of a job have in common. Placeholders are left unfilled, because
/// `{output}` and its like differ between any two tasks, and parameters are compared by themselves.
pub(super) fn of_job(job: &Job, header: &Header, has_private_file: bool) -> Configuration {
    let mut configuration = Configuration::default();
    let commands = [("command", words(&job.command)), ("setup command", words(&job.setup))];
    configuration.set_lists(Topic::Commands, commands);
    configuration.set_only(Topic::Modules, &job.modules);
    configuration.set(Topic::Templates, &job.templates);
    if has_private_file {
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
    // With its name, by which a secret parameter is recognised.
    let parameters = task.params.iter().map(|(name, value)| (name, format!("{name}={value}")));
    configuration.set(Topic::Parameters, parameters);
    if let Some(Invocation { environment, .. }) = invocation {
        // An attempt records only the variables that rankwise set; the others are inherited.
        let variables = header.environment.iter().chain(environment);
        let variables = variables.filter(|(name, _)| !task.job.env.contains_key(*name));
        set_variables(&mut configuration, variables.collect());
    }
    configuration
}

/// Learns the secrets from every text of a job that can hold one, or a placeholder for one.
pub(super) fn learn_secrets(job: &Job, secrets: &mut Secrets) {
    secrets.learn(&words(&job.command));
    secrets.learn(&words(&job.setup));
    for (name, value) in &job.env {
        secrets.learn(&[format!("{name}={value}")]);
    }
    for template in job.templates.values() {
        secrets.learn_text(template.as_str());
    }
    for (_, value) in other_keys(job) {
        secrets.learn(&value);
    }
}

/// Returns the arguments that started the run, without the directory of the program.
pub(super) fn command_line(header: &Header) -> Vec<String> {
    let mut arguments = header.command.clone();
    if let Some(program) = arguments.first_mut()
        && let Some((_, name)) = program.rsplit_once('/')
    {
        *program = name.to_owned();
    }
    arguments
}

/// Any two runs are recorded in different directories, which is no difference between them.
fn without_run_dir(arguments: &[String]) -> Vec<String> {
    let mut kept = arguments.to_vec();
    let mut own_options = arguments.iter().take_while(|argument| *argument != "--");
    if let Some(start) = own_options.position(|option| option.starts_with("--run-dir")) {
        let length = if arguments[start].contains('=') { 1 } else { 2 };
        kept.drain(start..arguments.len().min(start + length));
    }
    kept
}

fn set_variables(configuration: &mut Configuration, mut variables: BTreeMap<&String, &String>) {
    let modules = variables.remove(&LOADED_MODULES.to_owned());
    configuration.set_only(Topic::LoadedModules, modules.iter().flat_map(|list| list.split(':')));
    variables.retain(|name, _| !JOB_IDS.contains(&name.as_str()));
    configuration.set(Topic::Variables, variables);
}

/// How a metric is read. How it is judged does not change its value.
fn definition(metric: &Metric) -> String {
    let reading = fields(metric).filter(|(key, _)| !["better", "weak-scaling"].contains(&&**key));
    reading.flat_map(|(_, words)| words).join(" ")
}

/// These are taken from the job as it is recorded, so that a new key is compared without more ado.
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

fn words(texts: &[Text]) -> Vec<String> {
    texts.iter().map(Text::to_string).collect()
}
