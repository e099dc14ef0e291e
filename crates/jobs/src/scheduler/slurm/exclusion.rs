//! Changes the nodes that pending jobs avoid.
//!
//! A job's owner may set its `ExcNodeList`, but only while the job is pending. A running job that
//! requeues itself is killed before it can be sure to have done that, so it submits a new job instead.

use itertools::Itertools;
use rankwise_model::hardware::HostList;
use rankwise_model::job::QueuedJob;

use super::call::Call;
use crate::scheduler::Result;
use crate::scheduler::client::run;

/// Adds `nodes` to those that each pending job or array element excludes already.
pub(super) fn add_to_pending(jobs: &[&QueuedJob], nodes: &HostList) -> Result<()> {
    for call in Call::all(jobs) {
        let mut squeue = call.command("squeue");
        squeue.args(["--noheader", "--all", "--states=PENDING", "--format=%F|%x"]);
        let listing = run(squeue.arg(call.jobs_option()))?;
        for (job, excluded) in new_exclusions(&listing, nodes) {
            let fields = [format!("JobId={job}"), format!("ExcNodeList={excluded}")];
            // Slurm changes an array's pending elements, and complains about all others.
            let answer = run(call.command("scontrol").arg("update").args(fields));
            log::debug!("job {job} is to exclude {excluded}: {answer:?}");
        }
    }
    Ok(())
}

/// Returns each job of squeue's `listing` with its new list, since an update replaces the old one.
fn new_exclusions<'a>(listing: &'a str, nodes: &HostList) -> Vec<(&'a str, HostList)> {
    let rows = listing.lines().filter_map(|line| line.trim().split_once('|'));
    let jobs = rows.into_group_map().into_iter().sorted();
    let with_nodes = |(job, lists): (&'a str, Vec<&str>)| {
        let lists = lists.into_iter().filter(|list| !["", "(null)"].contains(list));
        // A list that cannot be read must not be replaced.
        let lists: Vec<HostList> = lists.map(str::parse).try_collect().ok()?;
        Some((job, lists.iter().chain([nodes]).flat_map(|list| &list.0).collect()))
    };
    jobs.filter_map(with_nodes).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_job_keeps_the_nodes_that_it_has_excluded_before() {
        let listing = "7|n[1-2]\n7|n[1-2],n5\n8|\n9|n[3\n";
        let lists = new_exclusions(listing, &"n3".parse().unwrap());
        let lists = lists.iter().map(|(job, nodes)| format!("{job}: {nodes}")).collect_vec();
        assert_eq!(lists, ["7: n[1-3,5]", "8: n3"]);
    }
}
