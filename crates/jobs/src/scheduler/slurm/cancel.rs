//! Cancels, signals and releases Slurm's jobs.

use itertools::Itertools;
use rankwise_model::job::QueuedJob;

use super::call::Call;
use super::env::is_federated;
use super::queue::query;
use crate::scheduler::client::run;
use crate::scheduler::{CancelMode, Error, JobState, Queue, Result};

pub(super) fn cancel(jobs: &[&QueuedJob], mode: CancelMode) -> Result<()> {
    const SIGNAL: [&str; 2] = ["--batch", "--signal=TERM"];
    let (state, options): (_, &[_]) = match mode {
        CancelMode::Immediate => return scancel(jobs, &[]),
        CancelMode::PendingOnly => ("PENDING", &[]),
        CancelMode::Graceful => ("RUNNING", &SIGNAL),
    };
    let (unfiltered, plain): (Vec<_>, Vec<_>) =
        jobs.iter().partition(|job| misleads_state_filter(job));
    let of_plain = scancel(&plain, &[options, &[&format!("--state={state}")]].concat());
    let elements = unfiltered.iter().map(|job| array_and_index(job)).collect_vec();
    let mut queue = Queue::default();
    let answer =
        query(&elements.iter().map(|(job, index)| (job, *index)).collect_vec(), &mut queue);
    let in_state = unfiltered.into_iter().zip(&elements).filter(|(_, (job, index))| {
        match queue.state(job, *index) {
            Some(JobState::Pending(_)) => state == "PENDING",
            Some(JobState::Running) => state == "RUNNING",
            _ => false,
        }
    });
    scancel(&in_state.map(|(job, _)| job).collect_vec(), options).and(answer).and(of_plain)
}

/// scancel's `--state` would judge a job that a sibling cluster runs by its revoked copy, which counts as
/// pending. Given one element of an array, Slurm 22.05 would cancel all the pending ones.
fn misleads_state_filter(job: &QueuedJob) -> bool {
    !job.is_array && (is_federated(&job.id) || job.id.contains('_'))
}

fn array_and_index(job: &QueuedJob) -> (QueuedJob, u32) {
    match job.id.split_once('_').map(|(id, index)| (id, index.parse())) {
        Some((id, Ok(index))) => {
            (QueuedJob { id: id.to_owned(), is_array: true, ..job.clone() }, index)
        }
        _ => (job.clone(), 0),
    }
}

pub(super) fn release(job: &QueuedJob) -> Result<()> {
    // Slurm releases the rest of an array, and complains about the elements that have been cancelled.
    let is_about_ended_job =
        |line: &String| ["already finished", "Invalid job id"].iter().any(|it| line.contains(it));
    for call in Call::all(&[job]) {
        match run(call.command("scontrol").arg("release").args(&call.ids)) {
            Err(Error::Failed(lines)) if lines.iter().any(is_about_ended_job) => {}
            answer => drop(answer?),
        }
    }
    Ok(())
}

fn scancel(jobs: &[&QueuedJob], options: &[&str]) -> Result<()> {
    for call in Call::all(jobs) {
        let mut scancel = call.command("scancel");
        if !options.is_empty() {
            // From 23.11 on, the controller then applies the options, and scancel need not fetch the whole
            // queue. Older releases ignore the variable, but would refuse the option --ctld.
            scancel.env("SCANCEL_CTLD", "1");
        }
        run(scancel.arg("--quiet").args(options).args(&call.ids))?;
    }
    Ok(())
}
