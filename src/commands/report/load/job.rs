//! A job's tasks as trials.

use std::path::Path;

use itertools::Itertools;
use rankwise_analysis::{
    CodeVersions, MetricKey, MetricValue, Params, RunData, TaskData, TaskSummary, Topic,
};
use rankwise_exec::{Error, JobRun, JobStatus};
use rankwise_jobs::Job;
use rankwise_model::bench::Better;
use rankwise_model::job::{AttemptSummary, TaskStatus};
use rankwise_model::run::Header;
use rankwise_record::{JobRecord, Samples};
use rayon::prelude::*;

use super::configuration;

/// A job with more keeps no task's evidence, so that its report fits in memory.
const FEW_TASKS: usize = 16;

pub(super) fn read(directory: &Path, header: &Header, run_data: &mut RunData) -> Result<(), Error> {
    let record = JobRecord::open(directory)?;
    // Only its owner can read a job's private file, and a report does without it.
    let (run, has_private_file) = match JobRun::open_with_env(record.clone()) {
        Ok(run) => (run, true),
        Err(_) => (JobRun::open(record)?, false),
    };
    configuration::learn_secrets(&run.job, &mut run_data.secrets);
    let JobStatus { tasks, findings, .. } = JobStatus::take(&run)?;
    let code_versions = CodeVersions::of(&tasks);
    let common = configuration::of_job(&run.job, header, has_private_file);
    let read_task = |status: &TaskStatus| {
        let mut trial = trial(&run, header, status, &code_versions, tasks.len() <= FEW_TASKS)?;
        trial.code_version = code_versions.number_of(status.index);
        trial.configure(common.clone());
        Ok(trial)
    };
    run_data.scaling = run.job.scaling;
    run_data.tasks = tasks.par_iter().map(read_task).collect::<Result<_, Error>>()?;
    run_data.findings = findings;
    run_data.findings.extend(code_versions.finding());
    Ok(())
}

fn trial(
    JobRun { record, job }: &JobRun,
    header: &Header,
    status: &TaskStatus,
    code_versions: &CodeVersions,
    keeps_data: bool,
) -> Result<TaskSummary, Error> {
    let task = job.task(status.index);
    let mut trial = match status.latest.as_deref() {
        None => TaskSummary::new(TaskData::default()),
        Some(latest) => {
            let folder = record.attempt(status.index, status.attempt());
            let samples = if keeps_data { Samples::IfFew } else { Samples::Unsummarized };
            let mut trial = TaskSummary::new(super::gather(folder.path(), samples).0);
            add_progress(&mut trial, job, latest);
            let invocation = folder.read()?.invocation;
            let mut own = configuration::of_task(&task, header, invocation.as_deref());
            own.set_only(Topic::Attempts, [status.attempts]);
            if let Some(code) = &latest.code {
                own.set_code(&code_versions.without_outputs(code));
            }
            trial.configure(own);
            trial.folder = Some(folder.path().to_owned());
            trial
        }
    };
    trial.index = Some(status.index);
    trial.params = Params(
        task.params.iter().map(|(name, value)| ((*name).to_owned(), value.to_string())).collect(),
    );
    trial.ranks = Some(task.resources().rank_count());
    trial.outcome = status.outcome.clone();
    if !keeps_data {
        trial.data = None;
    }
    Ok(trial)
}

/// Adds the task's metrics and findings to what its ranks recorded.
fn add_progress(trial: &mut TaskSummary, job: &Job, progress: &AttemptSummary) {
    let has_own_results = !trial.values.is_empty() || !trial.node_checks.is_empty();
    for (name, value) in &progress.metrics {
        let Some(metric) = job.metrics.get(name) else { continue };
        let unit = metric.unit.clone().unwrap_or_default();
        trial.values.push(MetricValue {
            key: MetricKey { metric: name.clone(), unit, ..MetricKey::default() },
            // Only a rate has a kind of weak scaling.
            better: metric.better.or(metric.weak_scaling.and(Some(Better::Higher))),
            weak_scaling: metric.weak_scaling,
            pattern: Some(metric.pattern().to_owned()),
            median: Some(*value),
            ..MetricValue::default()
        });
    }
    if !has_own_results {
        trial.values.extend(progress.seconds.map(MetricValue::wall_time));
    }
    trial.findings = trial.findings.iter().chain(&progress.findings).unique().cloned().collect();
    trial.note_hosts(&progress.hosts);
}
