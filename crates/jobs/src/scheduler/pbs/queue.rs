//! What became of PBS's jobs, and telling them to stop.

use std::time::Duration;

use itertools::Itertools;
use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::Offset;
use rankwise_model::job::{Cause, QueuedJob, SchedulerKind};

use super::command;
use super::listing::{Block, jobs};
use crate::scheduler::{JobState, Queue, Result, Signal, answer_despite};
use crate::units::slurm_seconds;

const IDS_AT_ONCE: usize = 1000;
/// A command fails if one of its jobs is gone, but deals with the others.
const GONE: &[&str] = &["Unknown Job Id", "Job has finished"];
/// The seconds by which a job's used time can be behind: its node reports it only now and then.
const LAG: u32 = 120;
/// The substate of a job that was moved to another server, once it has ended there.
const FINISHED: u32 = 92;

/// With each subjob.
fn qstat(options: &[&str], ids: &[&str]) -> Result<Vec<Block>> {
    let call = |ids: &[&str]| {
        // Times are printed in the client's zone, without naming it.
        let mut qstat = command("qstat");
        qstat.env("TZ", "UTC").args(["-f", "-t"]).args(options).args(ids);
        Ok(jobs(&answer_despite(&mut qstat, GONE)?))
    };
    ids.chunks(IDS_AT_ONCE).map(call).flatten_ok().collect()
}

fn ids<'a>(jobs: &[&'a QueuedJob]) -> Vec<&'a str> {
    jobs.iter().map(|job| &*job.id).collect()
}

/// `None` for an array as a whole.
fn position(job: &Block) -> Option<u32> {
    job.name.split_once('[').map_or(Some(0), |(_, rest)| rest.split(']').next()?.parse().ok())
}

fn seconds(job: &Block, attribute: &str) -> Option<u32> {
    slurm_seconds(job.get(attribute)?)
}

fn timed_out() -> Option<Cause> {
    Some(Cause::JobTimeLimit(SchedulerKind::Pbs))
}

fn has_used_its_time(job: &Block) -> bool {
    seconds(job, "Resource_List.walltime")
        .is_some_and(|limit| seconds(job, "resources_used.walltime") >= Some(limit))
}

fn fate(job: &Block) -> JobState {
    let state = job.get("job_state").unwrap_or_default();
    let cause = match job.get("Exit_status").and_then(|status| status.parse::<i32>().ok()) {
        Some(-29) => timed_out(),
        Some(256..) if has_used_its_time(job) => timed_out(),
        Some(-27 | -26) => Some(Cause::OutOfMemory),
        Some(-20 | -14 | -4) => Some(Cause::NodeFailure),
        Some(265 | 271) => Some(Cause::JobCancelled(SchedulerKind::Pbs)),
        None if state == "F" && job.get("stime").is_none() => {
            Some(Cause::JobCancelled(SchedulerKind::Pbs))
        }
        _ => None,
    };
    match state {
        "M" if job.number("substate") == Some(FINISHED) => JobState::Over(cause),
        "Q" | "H" | "W" | "T" | "M" => JobState::Waiting(job.get("comment").map(str::to_owned)),
        "E" => JobState::Ending(cause),
        "F" | "X" => JobState::Over(cause),
        _ => JobState::Running,
    }
}

/// The history is asked apart, since a server that keeps none would say nothing of live jobs either.
pub(super) fn ask(wanted: &[(&QueuedJob, u32)], queue: &mut Queue) -> Result<()> {
    for options in [&[][..], &["-x"]] {
        for job in qstat(options, &ids(&queue.unknown(wanted)))? {
            position(&job).into_iter().for_each(|at| queue.add(&job.name, at, fate(&job)));
        }
    }
    Ok(())
}

pub(super) fn own_block(id: &str) -> Result<Option<Block>> {
    // The server's name may be cut short.
    let is_own = |job: &Block| job.name.split('.').next() == id.split('.').next();
    Ok(qstat(&[], &[id])?.into_iter().find(is_own))
}

/// The time since its start is exact, unless the job was suspended, which costs it nothing.
fn left(job: &Block, now: Timestamp) -> Option<Duration> {
    let start = DateTime::strptime("%a %b %e %H:%M:%S %Y", job.get("stime")?).ok()?;
    let age = now.as_second() - Offset::UTC.to_timestamp(start).ok()?.as_second();
    let at_most = seconds(job, "resources_used.walltime").map_or(u32::MAX, |used| used + LAG);
    let used = u32::try_from(age).unwrap_or(0).min(at_most);
    Some(Duration::from_secs(seconds(job, "Resource_List.walltime")?.saturating_sub(used).into()))
}

pub(super) fn fate_of(id: &str) -> Result<Option<JobState>> {
    Ok(own_block(id)?.map(|job| match fate(&job) {
        JobState::Running | JobState::Ending(None) if has_used_its_time(&job) => {
            JobState::Ending(timed_out())
        }
        fate => fate,
    }))
}

pub(super) fn time_left(id: &str) -> Result<Option<Duration>> {
    Ok(own_block(id)?.and_then(|job| left(&job, Timestamp::now())))
}

pub(super) fn signal(jobs: &[&QueuedJob], signal: Signal) -> Result<()> {
    match signal {
        Signal::CancelWaiting => {
            let all = qstat(&[], &ids(jobs))?;
            let is_waiting =
                |job: &&Block| position(job).is_some() && matches!(fate(job), JobState::Waiting(_));
            delete(&all.iter().filter(is_waiting).map(|job| &*job.name).collect_vec())
        }
        // qsig would reach every process of the job. A task finds the request in the record.
        Signal::AskToStop => Ok(()),
        Signal::Cancel => delete(&ids(jobs)),
    }
}

pub(super) fn delete(ids: &[&str]) -> Result<()> {
    let mut calls = ids.chunks(IDS_AT_ONCE);
    calls.try_for_each(|ids| answer_despite(command("qdel").args(ids), GONE).map(drop))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn job(attributes: &str) -> Block {
        jobs(&format!("Job Id: 1.a\n    {}\n", attributes.replace('|', "\n    "))).remove(0)
    }

    #[test]
    fn the_time_for_which_a_job_was_suspended_is_not_used_up() {
        let job = job("stime = Thu Jan  1 00:00:00 1970|Resource_List.walltime = 00:10:00|\
                       resources_used.walltime = 00:01:00");
        let left_at = |age| left(&job, Timestamp::from_second(age).unwrap()).unwrap().as_secs();
        assert_eq!([left_at(70), left_at(7000)], [530, 420]);
    }

    #[test]
    fn a_job_that_was_moved_ends_with_its_end_on_the_other_server() {
        assert_eq!(fate(&job("job_state = M|substate = 94")), JobState::Waiting(None));
        assert_eq!(fate(&job("job_state = M|substate = 92")), JobState::Over(None));
    }
}
