//! Finds runs by their name, or by the id of a scheduler's job.

use std::path::{Path, PathBuf};

use itertools::Itertools;
use rankwise_jobs::scheduler::JobId;
use rankwise_model::job::{Batch, TaskList};
use rankwise_record::{JobRecord, RunFilter, runs_in};

use super::name::name_of_run;
use crate::error::Result;
use crate::job_run::JobRun;

/// The variables in a run's header that name the allocation in which it was started.
const ALLOCATION_VARIABLES: [&str; 2] = ["SLURM_JOB_ID", "PBS_JOBID"];

/// Returns the runs in `folder` that have `label` as their name, or else as a job id, the latest first.
pub fn runs_called(label: &str, folder: &Path, is_wanted: RunFilter) -> Result<Vec<PathBuf>> {
    let runs = runs_in(folder, is_wanted)?;
    let those = |is_meant: &dyn Fn(&Path) -> bool| {
        runs.iter().filter(|run| is_meant(run)).cloned().collect_vec()
    };
    let named = those(&|run| name_of_run(run).is_some_and(|name| name == label));
    let Some(id) = JobId::parse(label).filter(|_| named.is_empty()) else { return Ok(named) };
    // A submitted script can start further runs in its allocation, but the id stands for the script.
    let submitted = those(&|run| was_submitted_as(run, id));
    Ok(if submitted.is_empty() { those(&|run| ran_inside(run, id)) } else { submitted })
}

fn was_submitted_as(directory: &Path, id: JobId) -> bool {
    let Ok(record) = JobRecord::open(directory) else { return false };
    if id.array_index.is_none() {
        return !batches_of(&record, id).is_empty();
    }
    !batches_of(&record, id).is_empty()
        && JobRun::open(record).is_ok_and(|run| !tasks_of_job_id(&run, id).is_empty())
}

fn ran_inside(directory: &Path, id: JobId) -> bool {
    let Ok(header) = rankwise_record::header(directory) else { return false };
    let mut allocations = ALLOCATION_VARIABLES.iter().filter_map(|it| header.environment.get(*it));
    allocations.any(|allocation| JobId::parse(allocation) == Some(id))
}

/// Returns the tasks that the scheduler's job, or the one element of its array, was submitted for.
pub fn tasks_of_job_id(run: &JobRun, id: JobId) -> TaskList {
    let batches = batches_of(&run.record, id);
    let elements = batches.iter().flat_map(|batch| (0..).zip(batch.header.tasks.iter()));
    let is_meant = |&(position, task): &(u32, u32)| {
        id.array_index.is_none_or(|index| index == run.job.array_index(task).unwrap_or(position))
    };
    elements.filter(is_meant).map(|(_, task)| task).sorted().dedup().collect()
}

fn batches_of(record: &JobRecord, id: JobId) -> Vec<Batch> {
    let numbers = record.batch_numbers().unwrap_or_default();
    let batches = numbers.into_iter().filter_map(|number| record.batch(number).ok()?);
    batches.filter(|batch| batch.job.as_ref().is_some_and(|job| id.belongs_to(job))).collect()
}
