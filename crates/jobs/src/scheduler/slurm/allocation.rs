//! Reads the nodes of a running Slurm job.

use std::time::Duration;

use itertools::Itertools;
use jiff::Timestamp;
use rankwise_linux::process_env;
use rankwise_model::hardware::CpuSet;
use rankwise_model::job::parse_clock_time;

use super::env::{command, command_for_running_job};
use super::gres::{self, gpu_count};
use super::scontrol::Entry;
use crate::Capacity;
use crate::scheduler::client::{run, run_ignoring};
use crate::scheduler::{Allocation, Error, Gres, Result, SchedulerInfo, Terms, retry};

/// Under `PrivateData=nodes`, scontrol prints this and fails, but still lists the job. Its `CPU_IDs`
/// then number cores and not threads.
const NODES_HIDDEN: &str = "slurm_load_nodes error: Access/permission denied";

/// Nodes on which a job has the same resources.
#[derive(Debug, PartialEq)]
struct NodeGroup<'a> {
    hostlist: &'a str,
    cpus: u32,
    gres: &'a str,
}

pub(super) fn read(scheduler: &'static SchedulerInfo, job_id: &str) -> Result<Allocation> {
    let show_job = ["--details", "show", "job", job_id];
    let listing = retry(|| {
        run_ignoring(command_for_running_job("scontrol").args(show_job), &[NODES_HIDDEN])
    })?;
    let terms = parse_terms(&listing, job_id, Timestamp::now());
    let groups = parse_node_groups(&listing, job_id);
    let mut nodes = Vec::new();
    for group in &groups {
        let names = if group.hostlist.contains(['[', ',']) {
            run(command("scontrol").args(["show", "hostnames", group.hostlist]))?
        } else {
            group.hostlist.to_owned()
        };
        let capacity = Capacity { cores: group.cpus, gpus: gpu_count(group.gres) };
        nodes.extend(names.lines().map(|name| (name.to_owned(), capacity)));
    }
    if nodes.is_empty() {
        return Err(Error::job_not_running("SLURM_JOB_ID", job_id));
    }
    let threads = threads_per_core(&nodes);
    for (_, capacity) in &mut nodes {
        capacity.cores = capacity.cores.div_ceil(threads.unwrap_or(1));
    }
    Ok(Allocation {
        has_smt: threads != Some(1),
        terms,
        other_gres: gres_on_all_nodes(&groups),
        has_more_components: process_env().has("SLURM_HET_SIZE"),
        ..Allocation::new(scheduler, job_id, nodes)
    })
}

/// Returns `None` if the site hides its nodes.
fn threads_per_core(nodes: &[(String, Capacity)]) -> Option<u32> {
    // For more than one name, sinfo fetches all nodes of the cluster.
    let are_alike = nodes.iter().map(|(_, capacity)| capacity).all_equal();
    let asked = if are_alike { &nodes[..1] } else { nodes };
    let names = format!("--nodes={}", asked.iter().map(|(name, _)| name).join(","));
    let format = ["--all", "--noheader", "--exact", "--format=%Z", &names];
    let counts = run(command("sinfo").args(format)).ok()?;
    counts.lines().filter_map(|line| line.trim().parse().ok()).filter(|&it| it > 0).max()
}

fn gres_on_all_nodes(groups: &[NodeGroup]) -> Vec<Gres> {
    let common = groups.iter().map(|group| gres::others(group.gres)).reduce(|common, others| {
        let in_both = |gres: Gres| {
            let other = others.iter().find(|other| other.name == gres.name)?;
            Some(Gres { count: gres.count.min(other.count), ..gres })
        };
        common.into_iter().filter_map(in_both).collect()
    });
    common.unwrap_or_default()
}

/// For the id of an array's last element, scontrol lists the other elements too.
fn lines_of_job<'a>(listing: &'a str, job_id: &str) -> impl Iterator<Item = &'a str> + Clone {
    let heading = format!("JobId={job_id} ");
    let lines = listing.lines().skip_while(move |line| !line.starts_with(&heading)).skip(1);
    lines.take_while(|line| !line.starts_with("JobId="))
}

fn parse_terms(listing: &str, job_id: &str, now: Timestamp) -> Terms {
    let values_of =
        |name| lines_of_job(listing, job_id).filter_map(move |it| Entry(it).field(name));
    let seconds = |name| values_of(name).next().and_then(parse_clock_time).map(u64::from);
    // RunTime is the difference of two times in whole seconds, so it can be a second too long.
    let elapsed = seconds("RunTime").map(|it| Duration::from_secs(it.saturating_sub(1)));
    Terms {
        started: elapsed.and_then(|elapsed| now.checked_sub(elapsed).ok()),
        limit: seconds("TimeLimit").map(Duration::from_secs),
        memory_mib: values_of("Mem")
            .filter_map(|size| size.parse().ok())
            .filter(|&it| it > 0)
            .max(),
    }
}

/// Reads lines such as `Nodes=n[1-2] CPU_IDs=0-7 Mem=0 GRES=gpu:a100:2(IDX:0,2)`.
fn parse_node_groups<'a>(listing: &'a str, job_id: &str) -> Vec<NodeGroup<'a>> {
    let parse = |line: &'a str| {
        let (hostlist, rest) = line.trim().strip_prefix("Nodes=")?.split_once(" CPU_IDs=")?;
        let cpus: CpuSet = rest.split(' ').next()?.parse().ok()?;
        let gres = rest.split_once("GRES=").map_or("", |(_, gres)| gres);
        Some(NodeGroup { hostlist, cpus: cpus.len() as u32, gres })
    };
    lines_of_job(listing, job_id).filter_map(parse).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_jobs_own_nodes_count() {
        let listing = "JobId=71 x\n  Nodes=n9 CPU_IDs=0 Mem=0 GRES=\n\nJobId=7 x\n  NumNodes=3\n\
                       \x20 Nodes=n[1-2] CPU_IDs=0-3,8 Mem=0 GRES=gpu:a100:2(IDX:0,2)\n  Nodes=n3 CPU_IDs=4 Mem=0 GRES=\n\n\
                       JobId=8 x\n  Nodes=n4 CPU_IDs=0 Mem=0 GRES=\n";
        let group = |hostlist, cpus, gres| NodeGroup { hostlist, cpus, gres };
        assert_eq!(
            parse_node_groups(listing, "7"),
            [group("n[1-2]", 5, "gpu:a100:2(IDX:0,2)"), group("n3", 1, "")]
        );
    }
}
