//! Reads the states of many jobs, with one query to each cluster's scheduler.

use std::collections::HashMap;

use itertools::Itertools;
use rankwise_jobs::scheduler::query_jobs;
use rankwise_model::job::{QueuedJob, SchedulerKind};
use rayon::prelude::*;

use super::job_status::JobStatus;
use crate::error::Result;
use crate::job_run::JobRun;

/// Clusters often share a file system, and the jobs of one must not leave those of another unknown.
pub(crate) fn cluster_of(job: &QueuedJob) -> (SchedulerKind, Option<String>) {
    (job.scheduler, job.cluster.clone())
}

pub(crate) fn query_all<'a>(runs: &[&'a JobRun]) -> Vec<Result<JobStatus<'a>>> {
    let read: Vec<_> = runs.par_iter().map(|run| JobStatus::read_without_scheduler(run)).collect();

    let mut wanted = HashMap::<_, Vec<_>>::new();
    let mut clusters = Vec::new();
    for result in &read {
        let queued = result.iter().flat_map(|(status, unsettled)| status.queued_tasks(unsettled));
        let queued = queued.collect_vec();
        let cluster = queued.last().map(|(job, _)| cluster_of(job));
        wanted.entry(cluster.clone()).or_default().extend(queued);
        clusters.push(cluster);
    }
    let queues: HashMap<_, _> =
        wanted.into_iter().map(|(cluster, tasks)| (cluster, query_jobs(&tasks))).collect();

    let settled = read.into_par_iter().zip(clusters).map(|(result, cluster)| {
        let (mut status, unsettled) = result?;
        status.settle(unsettled, &queues[&cluster])?;
        Ok(status)
    });
    settled.collect()
}
