//! Reads the nodes of a running Slurm job.

use itertools::Itertools;
use rankwise_model::hardware::CpuSet;

use super::env::command;
use super::gres::gpu_count;
use crate::Capacity;
use crate::scheduler::client::run;
use crate::scheduler::{Allocation, Error, Result, SchedulerInfo, retry};

/// Nodes on which a job has the same resources.
#[derive(Debug, PartialEq)]
struct NodeGroup<'a> {
    hostlist: &'a str,
    cpus: u32,
    gpus: u32,
}

pub(super) fn read(scheduler: &'static SchedulerInfo, job_id: &str) -> Result<Allocation> {
    let listing = retry(|| run(command("scontrol").args(["--details", "show", "job", job_id])))?;
    let groups = parse_node_groups(&listing, job_id);
    let threads = threads_per_core(&groups.iter().map(|group| group.hostlist).join(","));

    let mut nodes = Vec::new();
    for NodeGroup { hostlist, cpus, gpus } in groups {
        let names = if hostlist.contains(['[', ',']) {
            run(command("scontrol").args(["show", "hostnames", hostlist]))?
        } else {
            hostlist.to_owned()
        };
        let capacity = Capacity { cores: cpus.div_ceil(threads), gpus };
        nodes.extend(names.lines().map(|name| (name.to_owned(), capacity)));
    }
    if nodes.is_empty() {
        return Err(Error::job_not_running("SLURM_JOB_ID", job_id));
    }
    Ok(Allocation { scheduler, job_id: job_id.to_owned(), nodes, has_smt: threads > 1 })
}

fn threads_per_core(hostlist: &str) -> u32 {
    let nodes = format!("--nodes={hostlist}");
    let counts = run(command("sinfo").args(["--noheader", "--exact", "--format=%Z", &nodes]));
    counts.unwrap_or_default().lines().filter_map(|line| line.trim().parse().ok()).fold(1, u32::max)
}

/// Reads lines such as `Nodes=n[1-2] CPU_IDs=0-7 Mem=0 GRES=gpu:a100:2(IDX:0,2)`. For the id of an
/// array's last element, scontrol lists the other elements too.
fn parse_node_groups<'a>(listing: &'a str, job_id: &str) -> Vec<NodeGroup<'a>> {
    let heading = format!("JobId={job_id} ");
    let lines = listing.lines().skip_while(|line| !line.starts_with(&heading)).skip(1);
    let parse = |line: &'a str| {
        let (hostlist, rest) = line.trim().strip_prefix("Nodes=")?.split_once(" CPU_IDs=")?;
        let cpus: CpuSet = rest.split(' ').next()?.parse().ok()?;
        let gpus = rest.split_once("GRES=").map_or(0, |(_, gres)| gpu_count(gres));
        Some(NodeGroup { hostlist, cpus: cpus.len() as u32, gpus })
    };
    lines.take_while(|line| !line.starts_with("JobId=")).filter_map(parse).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_jobs_own_nodes_count() {
        let listing = "JobId=71 x\n  Nodes=n9 CPU_IDs=0 Mem=0 GRES=\n\nJobId=7 x\n  NumNodes=3\n\
                       \x20 Nodes=n[1-2] CPU_IDs=0-3,8 Mem=0 GRES=gpu:a100:2(IDX:0,2)\n  Nodes=n3 CPU_IDs=4 Mem=0 GRES=\n\n\
                       JobId=8 x\n  Nodes=n4 CPU_IDs=0 Mem=0 GRES=\n";
        let group = |hostlist, cpus, gpus| NodeGroup { hostlist, cpus, gpus };
        assert_eq!(parse_node_groups(listing, "7"), [group("n[1-2]", 5, 2), group("n3", 1, 0)]);
    }
}
