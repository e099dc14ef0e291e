//! Queries Slurm's jobs, with squeue and sacct.

use std::process::Command;
use std::sync::OnceLock;
use std::time::Duration;

use itertools::Itertools;
use rankwise_model::job::{Cause, QueuedJob, SchedulerKind, parse_clock_time};

use super::call::{Call, remote_cluster};
use super::env::{command, command_for_running_job, is_federated, is_job_id};
use super::scontrol::Config;
use crate::scheduler::client::run;
use crate::scheduler::{Error, JobState, Queue, Result};
use crate::sweep::Axis;

/// In a federation, this is the state of a job's copies on the clusters that have not started it.
const REVOKED: &str = "REVOKED";

/// Runs squeue, which fails if it is given a single id that it does not know.
fn run_squeue(squeue: &mut Command) -> Result<String> {
    match run(squeue) {
        Err(Error::Failed(lines)) if lines.iter().any(|line| line.contains("Invalid job id")) => {
            Ok(String::new())
        }
        result => result,
    }
}

fn parse_state(state: &str, reason: &str) -> JobState {
    // sacct prints "CANCELLED by 123".
    let state = state.split([' ', '+']).next().unwrap_or_default();
    let cause = cause_of(state, reason);
    match state {
        "PENDING" | "SPECIAL_EXIT" | "RESV_DEL_HOLD" | "CONFIGURING" => {
            JobState::Pending((!["", "None"].contains(&reason)).then(|| reason.to_owned()))
        }
        _ if state.starts_with("REQUEUE") => JobState::Pending(Some("requeued".to_owned())),
        "COMPLETING" | "STAGE_OUT" => JobState::Completing(cause),
        "COMPLETED" | "FAILED" => JobState::Finished(cause),
        _ if cause.is_some() => JobState::Finished(cause),
        _ => JobState::Running,
    }
}

/// Returns why Slurm has ended a job, if it has.
fn cause_of(state: &str, reason: &str) -> Option<Cause> {
    Some(match (state, reason) {
        ("TIMEOUT" | "DEADLINE", _) | (_, "TimeLimit") => Cause::JobTimeLimit(SchedulerKind::Slurm),
        ("NODE_FAIL" | "BOOT_FAIL", _) | (_, "NodeDown") => Cause::NodeFailure,
        ("OUT_OF_MEMORY", _) | (_, "OutOfMemory") => Cause::OutOfMemory,
        ("CANCELLED", _) => Cause::JobCancelled(SchedulerKind::Slurm),
        ("PREEMPTED", _) => Cause::Preempted,
        _ => return None,
    })
}

/// Calls squeue once, and then sacct for the jobs that have left the queue.
pub(super) fn query(wanted: &[(&QueuedJob, u32)], queue: &mut Queue) -> Result<()> {
    let mut on_siblings = Vec::new();
    for call in Call::all(&queue.missing(wanted)) {
        let listing = list(&call, call.command("squeue"))?;
        add_states(queue, &listing, |_| true);
        let revoked = revoked_ids(&listing);
        if !revoked.is_empty() {
            let mut squeue = command("squeue");
            squeue.arg("--sibling");
            add_states(queue, &list(&call, squeue)?, |_| true);
            on_siblings.extend(revoked);
        }
    }
    let missing = queue.missing(wanted);
    check_same_cluster(&missing)?;
    for call in Call::all(&missing) {
        let mut sacct = call.command("sacct");
        sacct.args(["--noheader", "--parsable2", "--allocations", "--format=JobID,State"]);
        if call.remote_cluster.is_none() && call.ids.iter().any(|id| is_federated(id)) {
            sacct.arg("--federation");
        }
        // Accounting may be off. It also lags, so a job that it shows as running has in fact ended.
        let listing = run(sacct.arg(call.jobs_option())).unwrap_or_default();
        add_states(queue, &listing, |state| matches!(state, JobState::Finished(_)));
    }
    match queue.missing(wanted).into_iter().find(|job| on_siblings.contains(&job.id)) {
        Some(job) => Err(Error::Refused(format!(
            "job {} has gone to another cluster of the federation, which does not answer",
            job.id
        ))),
        None => Ok(()),
    }
}

fn revoked_ids(listing: &str) -> Vec<String> {
    let lines = listing.lines().filter_map(|line| line.trim().split('|').next_tuple());
    lines.filter(|&(_, state)| state == REVOKED).map(|(id, _)| id.to_owned()).collect()
}

/// Reads lines such as `8|RUNNING|None` and `7_[1,5-9:4%2]|CANCELLED`.
fn add_states(queue: &mut Queue, listing: &str, is_credible: impl Fn(&JobState) -> bool) {
    for line in listing.lines() {
        let mut fields = line.trim().split('|');
        let Some((name, state)) = fields.next_tuple() else { continue };
        if state == REVOKED {
            continue;
        }
        let state = parse_state(state, fields.next().unwrap_or_default());
        let name = without_first_component(name);
        let (job_id, indices) = name.split_once('_').unwrap_or((name, "0"));
        if !is_job_id(job_id) || !is_credible(&state) {
            continue;
        }
        let indices = indices.trim_matches(['[', ']']).split('%').next().unwrap_or_default();
        let Ok(indices) = Axis::parse_ranges(indices) else { continue };
        for index in (0..indices.len()).filter_map(|at| indices.at(at).as_str().parse().ok()) {
            queue.add(job_id, index, state.clone());
        }
    }
}

/// A heterogeneous job, which a user's script may ask for, has the state of its first component.
fn without_first_component(job_id: &str) -> &str {
    job_id.strip_suffix("+0").unwrap_or(job_id)
}

/// Fails if a job was submitted on another cluster. Clusters often share a file system, and one knows
/// nothing of the other's jobs.
fn check_same_cluster(jobs: &[&QueuedJob]) -> Result<()> {
    let local_jobs = jobs.iter().filter(|job| remote_cluster(job).is_none());
    let names = local_jobs.filter_map(|job| job.cluster.as_ref()).collect_vec();
    if names.is_empty() {
        return Ok(());
    }
    let this = Config::local()?.cluster_name().unwrap_or_default();
    match names.into_iter().find(|&name| *name != this) {
        Some(other) => Err(Error::Refused(format!(
            "the jobs were submitted on the cluster {other}, but this is the cluster {this}"
        ))),
        None => Ok(()),
    }
}

/// Returns the owner of a job that has just been queued. A site's wrapper may submit as another user,
/// so Slurm is asked, but only about a process's first job.
pub(super) fn owner(job: &QueuedJob) -> Option<u32> {
    static OWNER: OnceLock<Option<u32>> = OnceLock::new();
    *OWNER.get_or_init(|| {
        let call = Call::all(&[job]).pop()?;
        let mut squeue = call.command("squeue");
        squeue.args(["--noheader", "--all", "--states=all", "--format=owner=%U"]);
        let listing = run(squeue.arg(call.jobs_option())).ok()?;
        listing.lines().find_map(|line| line.trim().strip_prefix("owner=")?.parse().ok())
    })
}

/// Lists the jobs. Given several ids, squeue fetches the whole queue unless it is given a user too.
fn list(call: &Call, mut squeue: Command) -> Result<String> {
    squeue.args(["--noheader", "--array", "--all", "--states=all", "--format=%i|%T|%r"]);
    if call.ids.len() > 1 {
        squeue.args(call.user_id.map(|id| format!("--user={id}")));
    }
    run_squeue(squeue.arg(call.jobs_option()))
}

/// Reads these fields of one job. For the id of an array's last element, squeue lists all elements.
fn job_fields<const N: usize>(job_id: &str, names: [&str; N]) -> Result<Option<[String; N]>> {
    let format = ["JobID", "State"].iter().chain(&names).map(|name| format!("{name}:|")).join(",");
    let mut squeue = command_for_running_job("squeue");
    squeue.args(["--noheader", "--all", "--states=all"]);
    squeue.args([format!("--Format={format}"), format!("--jobs={job_id}")]);
    Ok(run_squeue(&mut squeue)?.lines().find_map(|line| {
        let mut fields = line.split('|').map(|field| field.trim().to_owned());
        if without_first_component(&fields.next()?) == job_id && fields.next()? != REVOKED {
            fields.next_array()
        } else {
            None
        }
    }))
}

pub(super) fn job_state(job_id: &str) -> Result<Option<JobState>> {
    let fields = job_fields(job_id, ["State", "Reason", "PreemptTime"])?;
    let Some([state, reason, preempt_time]) = fields else { return Ok(None) };
    log::debug!("job {job_id} is {state} (Reason={reason}, PreemptTime={preempt_time})");
    let is_preempted = !["N/A", "None", "Unknown", ""].contains(&preempt_time.as_str());
    Ok(Some(match parse_state(&state, &reason) {
        JobState::Running if is_preempted => JobState::InGraceTime,
        JobState::Completing(None) if is_preempted => JobState::Completing(Some(Cause::Preempted)),
        state => state,
    }))
}

pub(super) fn time_left(job_id: &str) -> Result<Option<Duration>> {
    let Some([left]) = job_fields(job_id, ["TimeLeft"])? else { return Ok(None) };
    log::debug!("job {job_id} has TimeLeft={left}");
    // squeue prints INVALID for a job that is past its limit.
    let seconds = if left == "INVALID" { Some(0) } else { parse_clock_time(&left) };
    Ok(seconds.map(|seconds| Duration::from_secs(seconds.into())))
}

#[cfg(test)]
mod tests {
    use rankwise_model::job::State;

    use super::*;

    #[test]
    fn the_index_ranges_of_sacct_are_read() {
        let listing = "CLUSTER: a\n7_0|TIMEOUT\n7_0.batch|FAILED\n7_[1,5-9:4%2]|CANCELLED by 123\n\
                       8|REVOKED|None\n8|RUNNING|None\n";
        let mut queue = Queue::default();
        add_states(&mut queue, listing, |_| true);
        let job =
            |id: &str, is_array| QueuedJob { id: id.to_owned(), is_array, ..Default::default() };
        let state = |index| match queue.state(&job("7", true), index) {
            Some(JobState::Finished(cause)) => cause.as_ref().map(Cause::state),
            _ => None,
        };
        assert_eq!(
            [0, 1, 2, 9].map(state),
            [Some(State::TimedOut), Some(State::Cancelled), None, Some(State::Cancelled)]
        );
        assert_eq!(queue.state(&job("8", false), 3), Some(&JobState::Running));
    }
}
