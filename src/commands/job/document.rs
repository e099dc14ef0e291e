//! A job as one JSON document. Scripts rely on these fields: add to them, and remove none.

use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use jiff::Timestamp;
use rankwise_exec::{JobRun, JobStatus};
use rankwise_model::finding::{Finding, RunArgument};
use rankwise_model::job::{CodeVersion, Failure, Scratch, TaskOutcome, TaskStatus, ToolResult};
use serde::{Serialize, Serializer};

use crate::flags::run_argument;

#[derive(Serialize)]
pub struct Document<'a> {
    name: &'a str,
    run_dir: &'a Path,
    #[serde(serialize_with = "serialize_tasks")]
    tasks: (&'a JobRun, RunArgument, &'a [TaskStatus]),
    findings: Vec<Finding>,
}

#[derive(Serialize)]
struct Task<'a> {
    index: u32,
    params: IndexMap<&'a str, serde_json::Value>,
    repeat: u32,
    #[serde(flatten)]
    outcome: &'a TaskOutcome,
    failure: Option<&'a Failure>,
    attempts: u32,
    job: Option<&'a str>,
    hosts: &'a [String],
    started: Option<Timestamp>,
    seconds: Option<f64>,
    /// These three are null unless the task runs.
    elapsed_seconds: Option<f64>,
    output_age_seconds: Option<f64>,
    hung_seconds: Option<f64>,
    /// The output folder. For a pending task, this and `log` are the paths that it will get.
    output: PathBuf,
    log: PathBuf,
    /// The path that names the output of the latest attempt, whichever that will be.
    latest_output: Option<PathBuf>,
    code: Option<&'a CodeVersion>,
    metrics: IndexMap<&'a str, f64>,
    tool: Option<&'a ToolResult>,
    findings: Vec<Finding>,
    kept_scratch: &'a [Scratch],
}

impl<'a> Document<'a> {
    pub fn new(status: &'a JobStatus, tasks: &'a [TaskStatus]) -> Self {
        let argument = run_argument(status.run.record.directory());
        Self {
            name: &status.run.job.name,
            run_dir: status.run.record.directory(),
            findings: findings(status, tasks),
            tasks: (status.run, argument, tasks),
        }
    }
}

/// Returns the findings about the run and about `tasks`, with advice that names the run.
pub fn findings(status: &JobStatus, tasks: &[TaskStatus]) -> Vec<Finding> {
    let mut findings = Vec::from_iter(status.scheduler_warning.clone());
    findings.extend(status.blockage().or_else(|| status.missed_release()));
    findings.extend(rankwise_analysis::task_findings(tasks));
    naming(&run_argument(status.run.record.directory()), &findings)
}

fn naming(run: &RunArgument, findings: &[Finding]) -> Vec<Finding> {
    findings.iter().map(|finding| finding.clone().naming(run)).collect()
}

/// Serializes one task at a time, so that a large sweep's document is never in memory as a whole.
fn serialize_tasks<'a, S: Serializer>(
    (run, argument, tasks): &(&'a JobRun, RunArgument, &'a [TaskStatus]),
    out: S,
) -> Result<S::Ok, S::Error> {
    out.collect_seq(tasks.iter().map(|status| {
        let task = run.job.task(status.index);
        let latest = status.latest.as_deref();
        let folder = run.record.attempt(status.index, status.attempt());
        Task {
            index: status.index,
            params: task.params.iter().map(|(name, value)| (*name, value.to_json())).collect(),
            repeat: task.repeat,
            outcome: &status.outcome,
            failure: status.failure(),
            attempts: status.attempts,
            job: status.job.as_deref(),
            hosts: latest.map_or(&[], |latest| &latest.hosts),
            started: latest.and_then(|latest| latest.started),
            seconds: latest.and_then(|latest| latest.seconds),
            elapsed_seconds: status.progress().map(|progress| progress.elapsed_seconds),
            output_age_seconds: status.progress().and_then(|progress| progress.output_age_seconds),
            hung_seconds: status.progress().and_then(|progress| progress.hung_seconds),
            output: run.output_of(&folder),
            log: folder.log(),
            latest_output: run.job.script.is_none().then(|| run.record.latest_output(status.index)),
            code: latest.and_then(|latest| latest.code.as_deref()),
            metrics: latest
                .iter()
                .flat_map(|latest| &latest.metrics)
                .map(|(name, value)| (&**name, *value))
                .collect(),
            tool: latest.and_then(|latest| latest.tool_result.as_ref()),
            findings: naming(argument, latest.map_or(&[], |latest| &latest.findings)),
            kept_scratch: &status.kept_scratch,
        }
    }))
}
