//! A job as one JSON document. Scripts rely on these fields: add to them, and remove none.

use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use jiff::Timestamp;
use rankwise_exec::{JobRun, JobStatus};
use rankwise_model::finding::Finding;
use rankwise_model::job::{CodeVersion, Scratch, TaskOutcome, TaskStatus, ToolResult};
use serde::{Serialize, Serializer};

#[derive(Serialize)]
pub struct Document<'a> {
    name: &'a str,
    run_dir: &'a Path,
    #[serde(serialize_with = "one_by_one")]
    tasks: (&'a JobRun, &'a [TaskStatus]),
    findings: Vec<Finding>,
}

#[derive(Serialize)]
struct Task<'a> {
    index: u32,
    params: IndexMap<&'a str, serde_json::Value>,
    repeat: u32,
    #[serde(flatten)]
    outcome: &'a TaskOutcome,
    attempts: u32,
    job: Option<&'a str>,
    hosts: &'a [String],
    started: Option<Timestamp>,
    seconds: Option<f64>,
    /// For a task that is waiting, where they will be.
    output: PathBuf,
    log: PathBuf,
    code: Option<&'a CodeVersion>,
    metrics: IndexMap<&'a str, f64>,
    tool: Option<&'a ToolResult>,
    findings: &'a [Finding],
    kept_scratch: &'a [Scratch],
}

impl<'a> Document<'a> {
    pub fn new(survey: &'a JobStatus, tasks: &'a [TaskStatus]) -> Self {
        let findings = survey
            .findings
            .iter()
            .cloned()
            .chain(rankwise_analysis::task_findings(tasks))
            .collect();
        Self {
            name: &survey.run.job.name,
            run_dir: survey.run.record.directory(),
            tasks: (survey.run, tasks),
            findings,
        }
    }
}

fn one_by_one<'a, S: Serializer>(
    &(run, tasks): &(&'a JobRun, &'a [TaskStatus]),
    out: S,
) -> Result<S::Ok, S::Error> {
    out.collect_seq(tasks.iter().map(|status| {
        let (task, latest) = (run.job.task(status.index), status.latest.as_deref());
        let folder = run.record.attempt(status.index, status.attempt());
        Task {
            index: status.index,
            params: task.params.iter().map(|(name, value)| (*name, value.to_json())).collect(),
            repeat: task.repeat,
            outcome: &status.outcome,
            attempts: status.attempts,
            job: status.job.as_deref(),
            hosts: latest.map_or(&[], |latest| &latest.hosts),
            started: latest.and_then(|latest| latest.started),
            seconds: latest.and_then(|latest| latest.seconds),
            output: folder.output(),
            log: folder.log(),
            code: latest.and_then(|latest| latest.code.as_deref()),
            metrics: latest
                .iter()
                .flat_map(|latest| &latest.metrics)
                .map(|(name, value)| (&**name, *value))
                .collect(),
            tool: latest.and_then(|latest| latest.tool_result.as_ref()),
            findings: latest.map_or(&[], |latest| &latest.findings),
            kept_scratch: &status.kept_scratch,
        }
    }))
}
