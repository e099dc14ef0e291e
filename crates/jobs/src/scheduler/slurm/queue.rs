//! What became of Slurm's jobs, and telling them to stop.

use std::collections::HashSet;
use std::process::Command;
use std::time::Duration;

use itertools::Itertools;
use rankwise_model::job::{Cause, QueuedJob, SchedulerKind};

use super::{cluster, command};
use crate::scheduler::{Error, JobState, Queue, Result, Signal, answer};
use crate::sweep::Axis;
use crate::units::slurm_seconds;

/// So many ids fit into one argument.
const IDS_AT_ONCE: usize = 8000;

/// squeue fails for a single id that it does not know.
fn listing(squeue: &mut Command) -> Result<String> {
    match answer(squeue) {
        Err(Error::Refused(why)) if why.contains("Invalid job id") => Ok(String::new()),
        listing => listing,
    }
}

fn fate(state: &str, reason: &str) -> JobState {
    // sacct says "CANCELLED by 123".
    let state = state.split([' ', '+']).next().unwrap_or_default();
    let cause = match (state, reason) {
        ("TIMEOUT" | "DEADLINE", _) | (_, "TimeLimit") => {
            Some(Cause::JobTimeLimit(SchedulerKind::Slurm))
        }
        ("NODE_FAIL" | "BOOT_FAIL", _) | (_, "NodeDown") => Some(Cause::NodeFailure),
        ("OUT_OF_MEMORY", _) | (_, "OutOfMemory") => Some(Cause::OutOfMemory),
        ("CANCELLED", _) => Some(Cause::JobCancelled(SchedulerKind::Slurm)),
        ("PREEMPTED", _) => Some(Cause::Preempted),
        _ => None,
    };
    match state {
        "PENDING" | "SPECIAL_EXIT" | "RESV_DEL_HOLD" | "CONFIGURING" => {
            JobState::Waiting(Some(reason.to_owned()).filter(|why| !["", "None"].contains(&&**why)))
        }
        _ if state.starts_with("REQUEUE") => JobState::Waiting(Some("requeued".to_owned())),
        "COMPLETING" | "STAGE_OUT" => JobState::Ending(cause),
        "COMPLETED" | "FAILED" | "REVOKED" => JobState::Over(cause),
        _ if cause.is_some() => JobState::Over(cause),
        _ => JobState::Running,
    }
}

/// One call of squeue, and one of sacct if jobs have left the queue and there is accounting.
pub(super) fn ask(wanted: &[(&QueuedJob, u32)], queue: &mut Queue) -> Result<()> {
    for (mut squeue, ids) in commands("squeue", &queue.unknown(wanted)) {
        squeue.args(["--noheader", "--array", "--all", "--states=all", "--format=%i|%T|%r"]);
        add(queue, &listing(squeue.arg(format!("--jobs={}", ids.join(","))))?, |_| true);
    }
    let unknown = queue.unknown(wanted);
    check_cluster(&unknown)?;
    for (mut sacct, ids) in commands("sacct", &unknown) {
        sacct.args(["--noheader", "--parsable2", "--allocations", "--format=JobID,State"]);
        // Accounting may be off. It also lags, so a job that it has as running is not.
        let listing = answer(sacct.arg(format!("--jobs={}", ids.join(",")))).unwrap_or_default();
        add(queue, &listing, |fate| matches!(fate, JobState::Over(_)));
    }
    Ok(())
}

fn add(queue: &mut Queue, listing: &str, is_credible: impl Fn(&JobState) -> bool) {
    for line in listing.lines() {
        let mut fields = line.trim().split('|');
        let Some((name, state)) = fields.next_tuple() else { continue };
        let fate = fate(state, fields.next().unwrap_or_default());
        let (id, positions) = name.split_once('_').unwrap_or((name, "0"));
        let positions = positions.trim_matches(['[', ']']).split('%').next().unwrap_or_default();
        let is_job = id.parse::<u32>().is_ok();
        if let Ok(positions) = Axis::parse_ranges(positions)
            && is_job
            && is_credible(&fate)
        {
            let numbers =
                (0..positions.len()).filter_map(|at| positions.at(at).as_str().parse().ok());
            numbers.for_each(|position| queue.add(id, position, fate.clone()));
        }
    }
}

/// Clusters often share a file system, and one knows nothing of the other's jobs.
fn check_cluster(jobs: &[&QueuedJob]) -> Result<()> {
    let theirs: HashSet<_> =
        jobs.iter().filter(|job| !job.is_remote).filter_map(|job| job.cluster.as_ref()).collect();
    if theirs.is_empty() {
        return Ok(());
    }
    let ours = cluster::settings()?.remove("ClusterName").unwrap_or_default();
    match theirs.into_iter().find(|&name| *name != ours) {
        Some(other) => {
            Err(Error::Refused(format!("the jobs are on the cluster {other}, and this is {ours}")))
        }
        None => Ok(()),
    }
}

/// As few calls of `program` as reach all the jobs, each with its ids.
fn commands<'a>(program: &str, jobs: &[&'a QueuedJob]) -> Vec<(Command, Vec<&'a str>)> {
    let by_cluster =
        jobs.iter().map(|job| (job.cluster.as_ref().filter(|_| job.is_remote), &*job.id));
    let mut all = Vec::new();
    for (cluster, ids) in by_cluster.into_group_map() {
        for ids in ids.chunks(IDS_AT_ONCE) {
            let mut call = command(program);
            call.args(cluster.map(|name| format!("--clusters={name}")));
            all.push((call, ids.to_vec()));
        }
    }
    all
}

/// Of the job with this id. The id of an array's last task is also the whole array's.
fn fields_of<const N: usize>(id: &str, names: [&str; N]) -> Result<Option<[String; N]>> {
    let format = ["JobID"].iter().chain(&names).map(|name| format!("{name}:|")).join(",");
    let mut squeue = command("squeue");
    squeue.args(["--noheader", "--all", "--states=all"]);
    squeue.args([format!("--Format={format}"), format!("--jobs={id}")]);
    Ok(listing(&mut squeue)?.lines().find_map(|line| {
        let mut fields = line.split('|').map(|field| field.trim().to_owned());
        fields.next().filter(|own| own == id).and_then(|_| fields.next_array())
    }))
}

pub(super) fn fate_of(id: &str) -> Result<Option<JobState>> {
    let fields = fields_of(id, ["State", "Reason", "PreemptTime"])?;
    Ok(fields.map(|[state, reason, preemption]| {
        let is_preempted = !["N/A", "None", "Unknown", ""].contains(&&*preemption);
        match fate(&state, &reason) {
            JobState::Running if is_preempted => JobState::InGrace,
            JobState::Ending(None) if is_preempted => JobState::Ending(Some(Cause::Preempted)),
            fate => fate,
        }
    }))
}

pub(super) fn time_left(id: &str) -> Result<Option<Duration>> {
    let seconds =
        |[left]: [String; 1]| if left == "INVALID" { Some(0) } else { slurm_seconds(&left) };
    let left = fields_of(id, ["TimeLeft"])?.and_then(seconds);
    Ok(left.map(|seconds| Duration::from_secs(seconds.into())))
}

pub(super) fn signal(jobs: &[&QueuedJob], signal: Signal) -> Result<()> {
    let options: &[&str] = match signal {
        Signal::CancelWaiting => &["--state=PENDING"],
        Signal::AskToStop => &["--state=RUNNING", "--batch", "--signal=TERM"],
        Signal::Cancel => &[],
    };
    let mut calls = commands("scancel", jobs).into_iter();
    calls.try_for_each(|(mut scancel, ids)| {
        answer(scancel.arg("--quiet").args(options).args(ids)).map(drop)
    })
}

#[cfg(test)]
mod tests {
    use rankwise_model::job::State;

    use super::*;

    #[test]
    fn the_short_forms_of_accounting_are_read() {
        let mut queue = Queue::default();
        add(
            &mut queue,
            "CLUSTER: a\n7_0|TIMEOUT\n7_0.batch|FAILED\n7_[1,5-9:4%2]|CANCELLED by 123\n8|RUNNING|None\n",
            |_| true,
        );
        let job =
            |id: &str, is_array| QueuedJob { id: id.to_owned(), is_array, ..Default::default() };
        let state = |position| match queue.fate(&job("7", true), position) {
            Some(JobState::Over(cause)) => cause.as_ref().map(Cause::state),
            _ => None,
        };
        assert_eq!(
            [0, 1, 2, 9].map(state),
            [Some(State::TimedOut), Some(State::Cancelled), None, Some(State::Cancelled)]
        );
        assert_eq!(queue.fate(&job("8", false), 3), Some(&JobState::Running));
    }
}
