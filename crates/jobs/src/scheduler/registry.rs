//! The list of schedulers, and the calls that must first pick one.

use itertools::Itertools;
use rankwise_model::job::{QueuedJob, SchedulerKind};

use super::pbs::Pbs;
use super::slurm::Slurm;
use super::{Directive, Queue, Result, Scheduler};
use crate::shell::is_on_path;

/// Slurm is first, since it also comes with a `qsub`.
pub(super) const ALL: [&dyn Scheduler; 2] = [&Slurm, &Pbs];

pub fn of(kind: SchedulerKind) -> &'static dyn Scheduler {
    ALL.into_iter().find(|scheduler| scheduler.info().kind == kind).expect("each kind is listed")
}

/// Returns the scheduler that is named, or else the one on the `PATH`, or else Slurm.
pub fn choose(named: Option<SchedulerKind>) -> &'static dyn Scheduler {
    named.map(of).or_else(on_path).unwrap_or(ALL[0])
}

pub fn on_path() -> Option<&'static dyn Scheduler> {
    ALL.into_iter().find(|scheduler| is_on_path(scheduler.info().submit_program))
}

/// Asks the schedulers for the states of these jobs and array indices.
pub fn query_jobs(wanted: &[(&QueuedJob, u32)]) -> Result<Queue> {
    let mut queue = Queue::default();
    for (kind, wanted) in wanted.iter().copied().into_group_map_by(|(job, _)| job.scheduler) {
        of(kind).query(&wanted, &mut queue)?;
    }
    Ok(queue)
}

/// Returns the scheduler's id for the task at this index of a job, which need not be an array.
pub fn task_id(job: &QueuedJob, index: u32) -> String {
    if job.is_array { of(job.scheduler).array_element_id(&job.id, index) } else { job.id.clone() }
}

/// Returns the task at this index of a job as a job of its own, which can be cancelled alone.
pub fn element_of(job: &QueuedJob, index: u32) -> QueuedJob {
    QueuedJob { id: task_id(job, index), is_array: false, ..job.clone() }
}

/// Reads one entry of a job file's `scheduler.options`, and refuses an option that rankwise sets.
pub fn user_directive(
    text: &str,
    named: Option<SchedulerKind>,
) -> std::result::Result<Directive, String> {
    let option = text.parse()?;
    match choose(named).replacement_for(&option) {
        Some(key) => Err(format!("rankwise sets {} itself. Instead, use {key}.", text.trim())),
        None => Ok(option),
    }
}
