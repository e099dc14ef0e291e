//! The nodes of a job that is running.

use itertools::Itertools;
use rankwise_model::hardware::CpuSet;
use rankwise_model::job::SchedulerKind;

use super::{command, gpu_count};
use crate::Capacity;
use crate::scheduler::{Allocation, Error, Result, answer, insist};

pub(super) fn ask(job: &str) -> Result<Allocation> {
    let listing = insist(|| answer(command("scontrol").args(["--details", "show", "job", job])))?;
    let groups = groups_in(&listing, job);
    let all = groups.iter().map(|(hosts, ..)| hosts).join(",");
    let threads = answer(command("sinfo").args([
        "--noheader",
        "--exact",
        "--format=%Z",
        &format!("--nodes={all}"),
    ]));
    let threads =
        threads.unwrap_or_default().lines().filter_map(|count| count.trim().parse().ok()).max();
    let threads: u32 = threads.unwrap_or(1).max(1);

    let mut nodes = Vec::new();
    for (hosts, cpus, gpus) in groups {
        let is_list = hosts.contains(['[', ',']);
        let names = if is_list {
            answer(command("scontrol").args(["show", "hostnames", hosts]))?
        } else {
            hosts.to_owned()
        };
        nodes.extend(
            names
                .lines()
                .map(|name| (name.to_owned(), Capacity { cores: cpus.div_ceil(threads), gpus })),
        );
    }
    if nodes.is_empty() {
        return Err(Error::Refused(format!(
            "SLURM_JOB_ID is {job}, but that job is not running; unset it"
        )));
    }
    Ok(Allocation {
        scheduler: SchedulerKind::Slurm,
        job: job.to_owned(),
        nodes,
        has_threads: threads > 1,
    })
}

/// Lines read `Nodes=n[1-2] CPU_IDs=0-7 Mem=0 GRES=gpu:a100:2(IDX:0,2)`. The id of an array's last
/// task brings all its tasks.
fn groups_in<'a>(listing: &'a str, job: &str) -> Vec<(&'a str, u32, u32)> {
    let start = format!("JobId={job} ");
    let own = listing.lines().skip_while(|line| !line.starts_with(&start)).skip(1);
    let group = |line: &'a str| {
        let (hosts, rest) = line.trim().strip_prefix("Nodes=")?.split_once(" CPU_IDs=")?;
        let cpus: CpuSet = rest.split(' ').next()?.parse().ok()?;
        Some((
            hosts,
            cpus.len() as u32,
            rest.split_once("GRES=").map_or(0, |(_, gres)| gpu_count(gres)),
        ))
    };
    own.take_while(|line| !line.starts_with("JobId=")).filter_map(group).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_jobs_own_nodes_count() {
        let listing = "JobId=71 x\n  Nodes=n9 CPU_IDs=0 Mem=0 GRES=\n\nJobId=7 x\n  NumNodes=3\n\
                       \x20 Nodes=n[1-2] CPU_IDs=0-3,8 Mem=0 GRES=gpu:a100:2(IDX:0,2)\n  Nodes=n3 CPU_IDs=4 Mem=0 GRES=\n\n\
                       JobId=8 x\n  Nodes=n4 CPU_IDs=0 Mem=0 GRES=\n";
        assert_eq!(groups_in(listing, "7"), [("n[1-2]", 5, 2), ("n3", 1, 0)]);
    }
}
