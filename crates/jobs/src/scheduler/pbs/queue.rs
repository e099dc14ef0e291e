//! Queries and deletes PBS's jobs, with qstat and qdel.

use std::process::Command;
use std::time::Duration;

use itertools::Itertools;
use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::Offset;
use rankwise_model::job::{Cause, QueuedJob, SchedulerKind, parse_clock_time};

use super::attributes::{Object, parse_jobs};
use crate::scheduler::client::run_ignoring;
use crate::scheduler::{CancelMode, JobState, Queue, Result};

const MAX_IDS_PER_CALL: usize = 1000;
/// A command fails with these messages if one of its jobs is gone, but still handles the others.
const JOB_GONE: &[&str] = &["Unknown Job Id", "Job has finished"];
/// A job's used walltime can lag by this many seconds, since its node reports only now and then.
const WALLTIME_LAG_S: u32 = 120;
/// A job that was moved to another server has this substate once it has ended there.
const SUBSTATE_FINISHED: u32 = 92;
const TIME_LIMIT: Cause = Cause::JobTimeLimit(SchedulerKind::Pbs);

/// Lists these jobs, and the subjobs of those that are arrays.
fn qstat(options: &[&str], ids: &[&str]) -> Result<Vec<Object>> {
    let mut jobs = Vec::new();
    for ids in ids.chunks(MAX_IDS_PER_CALL) {
        // qstat prints times in the client's zone, without naming it.
        let mut qstat = Command::new("qstat");
        qstat.env("TZ", "UTC").args(["-f", "-t"]).args(options).args(ids);
        jobs.extend(parse_jobs(&run_ignoring(&mut qstat, JOB_GONE)?));
    }
    Ok(jobs)
}

fn ids<'a>(jobs: &[&'a QueuedJob]) -> Vec<&'a str> {
    jobs.iter().map(|job| job.id.as_str()).collect()
}

/// Returns a subjob's index, 0 for a plain job, and `None` for an array as a whole.
fn array_index(job: &Object) -> Option<u32> {
    job.name.split_once('[').map_or(Some(0), |(_, rest)| rest.split(']').next()?.parse().ok())
}

fn walltime_limit(job: &Object) -> Option<u32> {
    parse_clock_time(job.get("Resource_List.walltime")?)
}

fn walltime_used(job: &Object) -> Option<u32> {
    parse_clock_time(job.get("resources_used.walltime")?)
}

fn has_reached_limit(job: &Object) -> bool {
    walltime_limit(job).is_some_and(|limit| walltime_used(job) >= Some(limit))
}

/// Returns why PBS has ended a job, if it has. A negative exit status is one of PBS's
/// `JOB_EXEC_` codes, and one above 256 is 256 plus a signal.
fn cause_of(job: &Object) -> Option<Cause> {
    let has_never_started = job.get("job_state") == Some("F") && job.get("stime").is_none();
    Some(match job.get("Exit_status").and_then(|status| status.parse::<i32>().ok()) {
        Some(-29) => TIME_LIMIT,
        Some(256..) if has_reached_limit(job) => TIME_LIMIT,
        Some(-27 | -26) => Cause::OutOfMemory,
        Some(-20 | -14 | -4) => Cause::NodeFailure,
        Some(265 | 271) => Cause::JobCancelled(SchedulerKind::Pbs),
        None if has_never_started => Cause::JobCancelled(SchedulerKind::Pbs),
        _ => return None,
    })
}

fn state_of(job: &Object) -> JobState {
    let cause = cause_of(job);
    match job.get("job_state").unwrap_or_default() {
        "M" if job.number("substate") == Some(SUBSTATE_FINISHED) => JobState::Finished(cause),
        "Q" | "H" | "W" | "T" | "M" => JobState::Pending(job.get("comment").map(str::to_owned)),
        "E" => JobState::Completing(cause),
        "F" | "X" => JobState::Finished(cause),
        _ => JobState::Running,
    }
}

/// Asks for the history in a second call, since with `-x` a server that keeps no history would not
/// list the live jobs either.
pub(super) fn query(wanted: &[(&QueuedJob, u32)], queue: &mut Queue) -> Result<()> {
    for options in [&[][..], &["-x"]] {
        for job in qstat(options, &ids(&queue.missing(wanted)))? {
            if let Some(index) = array_index(&job) {
                queue.add(&job.name, index, state_of(&job));
            }
        }
    }
    Ok(())
}

pub(super) fn find_job(job_id: &str) -> Result<Option<Object>> {
    // The server's name may be truncated.
    let is_wanted = |job: &Object| job.name.split('.').next() == job_id.split('.').next();
    Ok(qstat(&[], &[job_id])?.into_iter().find(is_wanted))
}

pub(super) fn job_state(job_id: &str) -> Result<Option<JobState>> {
    let Some(job) = find_job(job_id)? else { return Ok(None) };
    let state = state_of(&job);
    log::debug!("job {job_id} is {state:?}");
    if matches!(state, JobState::Running | JobState::Completing(None)) && has_reached_limit(&job) {
        return Ok(Some(JobState::Completing(Some(TIME_LIMIT))));
    }
    Ok(Some(state))
}

pub(super) fn time_left(job_id: &str) -> Result<Option<Duration>> {
    Ok(find_job(job_id)?.and_then(|job| time_left_at(&job, Timestamp::now())))
}

/// The time since the job's start is exact, unless the job was suspended, which uses no walltime.
fn time_left_at(job: &Object, now: Timestamp) -> Option<Duration> {
    let start = DateTime::strptime("%a %b %e %H:%M:%S %Y", job.get("stime")?).ok()?;
    let age = now.as_second() - Offset::UTC.to_timestamp(start).ok()?.as_second();
    let max_used = walltime_used(job).map_or(u32::MAX, |used| used + WALLTIME_LAG_S);
    let used = u32::try_from(age).unwrap_or(0).min(max_used);
    Some(Duration::from_secs(walltime_limit(job)?.saturating_sub(used).into()))
}

pub(super) fn cancel(jobs: &[&QueuedJob], mode: CancelMode) -> Result<()> {
    match mode {
        CancelMode::PendingOnly => {
            let mut pending = qstat(&[], &ids(jobs))?;
            pending.retain(|job| {
                array_index(job).is_some() && matches!(state_of(job), JobState::Pending(_))
            });
            qdel(&pending.iter().map(|job| job.name.as_str()).collect_vec())
        }
        // qsig would reach every process of the job. A task finds the request in the record instead.
        CancelMode::Graceful => Ok(()),
        CancelMode::Immediate => qdel(&ids(jobs)),
    }
}

fn qdel(ids: &[&str]) -> Result<()> {
    for ids in ids.chunks(MAX_IDS_PER_CALL) {
        run_ignoring(Command::new("qdel").args(ids), JOB_GONE)?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn job(attributes: &str) -> Object {
        parse_jobs(&format!("Job Id: 1.a\n    {}\n", attributes.replace('|', "\n    "))).remove(0)
    }

    #[test]
    fn the_time_for_which_a_job_was_suspended_is_not_used_up() {
        let job = job("stime = Thu Jan  1 00:00:00 1970|Resource_List.walltime = 00:10:00|\
                       resources_used.walltime = 00:01:00");
        let left_at = |age| time_left_at(&job, Timestamp::from_second(age).unwrap()).unwrap();
        assert_eq!([left_at(70), left_at(7000)], [530, 420].map(Duration::from_secs));
    }

    #[test]
    fn a_moved_job_is_pending_until_it_ends_on_the_other_server() {
        assert_eq!(state_of(&job("job_state = M|substate = 94")), JobState::Pending(None));
        assert_eq!(state_of(&job("job_state = M|substate = 92")), JobState::Finished(None));
    }
}
