//! Reads the tasks of a job.

use std::path::PathBuf;

use itertools::Itertools;
use rankwise_jobs::{Job, Resources};
use rankwise_model::finding::Finding;
use rankwise_model::job::{AttemptSummary, TaskStatus};
use rankwise_model::run::Header;
use rankwise_record::{Error, JobRecord, Samples};
use rankwise_stacks::drop_symptoms_of_hang;
use rayon::prelude::*;

use super::cost::CostReader;
use super::{configuration, entries, provenance};
use crate::code_versions::CodeVersions;
use crate::params::Params;
use crate::study::{RunData, first_directed_metric};
use crate::task::configuration::{Configuration, Topic};
use crate::task::{MetricValue, TaskData, TaskSummary};

/// A job with more tasks keeps no task's data, so that its report fits in memory.
const MAX_TASKS_WITH_DATA: usize = 16;

/// A job and the present state of its tasks.
pub struct JobState {
    pub job: Job,
    /// The job's `[env]` was read, which only the run's owner can do.
    pub has_env: bool,
    pub tasks: Vec<TaskStatus>,
    pub findings: Vec<Finding>,
}

/// Reads the tasks of one job, which may happen in parallel.
struct TaskReader<'a> {
    record: &'a JobRecord,
    header: &'a Header,
    job: &'a Job,
    code_versions: CodeVersions<'a>,
    configuration: Configuration,
    keeps_data: bool,
}

pub(super) fn read(
    record: &JobRecord,
    header: &Header,
    state: JobState,
    run: &mut RunData,
) -> Result<(), Error> {
    let JobState { job, has_env, tasks, findings } = state;
    configuration::learn_secrets(&job, &record.all_added_envs(), &mut run.secrets);
    let reader = TaskReader {
        record,
        header,
        job: &job,
        code_versions: CodeVersions::of(&tasks),
        configuration: configuration::of_job(&job, header, has_env),
        keeps_data: tasks.len() <= MAX_TASKS_WITH_DATA,
    };
    run.scaling = job.scaling;
    run.deciding_metric = first_directed_metric(&job).map(str::to_owned);
    run.provenance = provenance::of_job(&job, header, &tasks, &run.secrets);
    run.tasks = tasks.par_iter().map(|task| reader.read(task)).collect::<Result<_, _>>()?;
    let costs = CostReader::new(record, &job);
    let cost_of = |(status, summary): (&TaskStatus, &TaskSummary)| {
        costs.read(status, |attempt| {
            let folder = record.attempt(status.index, attempt);
            if summary.folder.as_deref() == Some(folder.path()) {
                summary.usage
            } else {
                entries::read(folder.path(), Samples::Unsummarized).usage()
            }
        })
    };
    run.costs = tasks.par_iter().zip(&run.tasks).map(cost_of).collect::<Result<_, _>>()?;
    run.findings = findings;
    run.findings.extend(reader.code_versions.finding());
    Ok(())
}

impl TaskReader<'_> {
    fn read(&self, status: &TaskStatus) -> Result<TaskSummary, Error> {
        let mut summary = match status.latest.as_deref() {
            Some(attempt) => self.read_attempt(status, attempt)?,
            None => TaskSummary::new(TaskData::default()),
        };
        let task = self.job.task(status.index);
        summary.index = Some(status.index);
        summary.params = Params::of_task(&task);
        summary.code_version = self.code_versions.number_of(status.index);
        summary.ranks = match self.job.script {
            // Only the record knows how many ranks the script has started.
            Some(_) => summary.ranks.max(Some(summary.diagnosis.ranks.len() as u32)),
            None => Some(task.resources().rank_count()),
        }
        .filter(|&ranks| ranks > 0);
        if self.job.script.is_none() {
            summary.gpus = requested_gpus(&task.resources(), summary.nodes).or(summary.gpus);
        }
        summary.outcome = status.outcome.clone();
        summary.failure = status.failure().cloned();
        summary.factors.configuration.include(self.configuration.clone());
        if !self.keeps_data {
            summary.data = None;
        }
        Ok(summary)
    }

    /// Combines what the ranks of the latest attempt recorded with what the batch script did.
    fn read_attempt(
        &self,
        status: &TaskStatus,
        attempt: &AttemptSummary,
    ) -> Result<TaskSummary, Error> {
        let folder = self.record.attempt(status.index, status.attempt());
        let samples = if self.keeps_data { Samples::IfFew } else { Samples::Unsummarized };
        let mut summary = TaskSummary::new(entries::read(folder.path(), samples));
        summary.folder = Some(folder.path().to_owned());
        summary.output = Some(folder.output());
        let has_files =
            |folder: &PathBuf| folder.read_dir().is_ok_and(|mut it| it.next().is_some());
        summary.checkpoint = Some(self.record.checkpoint(status.index)).filter(has_files);
        summary.curves.clone_from(&attempt.curves);

        let has_benchmarks = !summary.values.is_empty() || !summary.node_checks.is_empty();
        summary.values.extend(MetricValue::of_metrics(self.job, &attempt.metrics));
        if !has_benchmarks {
            summary.values.extend(attempt.seconds.map(MetricValue::wall_time));
        }
        // The attempt has judged the same profiles, but perhaps with an older release's rules.
        let is_profiled = !summary.diagnosis.ranks.is_empty();
        let of_attempt =
            attempt.findings.iter().filter(|it| !(is_profiled && it.code.is_from_profile()));
        summary.findings = summary.findings.iter().chain(of_attempt).unique().cloned().collect();
        drop_symptoms_of_hang(&mut summary.findings);
        // Ranks that were not watched have recorded no hosts.
        summary.factors.add_hosts(&attempt.hosts);
        if summary.hardware.is_empty() {
            summary.hardware = attempt.hosts.iter().map(|host| (host.clone(), None)).collect();
        }
        summary.nodes = (!summary.hardware.is_empty()).then_some(summary.hardware.len() as u32);

        let invocation = folder.read()?.invocation;
        let task = self.job.task(status.index);
        let mut configuration = configuration::of_task(&task, self.header, invocation.as_deref());
        configuration.set_only(Topic::Attempts, [status.attempts]);
        if let Some(code) = &attempt.code {
            configuration.set_code(&self.code_versions.without_outputs(code));
        }
        summary.factors.configuration.include(configuration);
        Ok(summary)
    }
}

/// Returns the number of GPUs that a task on so many `nodes` has asked for, if it has asked for any.
fn requested_gpus(resources: &Resources, nodes: Option<u32>) -> Option<u32> {
    let gpus = match resources.gpus_per_rank {
        Some(per_rank) => per_rank.for_ranks(resources.rank_count()),
        None => resources.gpus_per_node?.saturating_mul(nodes?),
    };
    (gpus > 0).then_some(gpus)
}
