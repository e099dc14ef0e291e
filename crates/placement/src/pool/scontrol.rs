//! Asks Slurm which of a node's GPUs a job has. Only the rare launch that nothing else tells does.

use std::process::{Command, Stdio};

use itertools::Itertools;
use rankwise_model::env::Env;
use rankwise_model::hardware::CpuSet;

/// As a list for `CUDA_VISIBLE_DEVICES`.
pub(super) fn gpu_numbers(env: &Env) -> Option<String> {
    let job = scontrol(&["--details", "show", "job", env.get("SLURM_JOB_ID")?])?;
    let node = env.get("SLURMD_NODENAME")?;
    let is_here = |hosts: &str| {
        hosts == node
            || hosts.contains(['[', ','])
                && scontrol(&["show", "hostnames", hosts])
                    .is_some_and(|all| all.lines().contains(&node))
    };
    numbers_in(&job, is_here)
}

/// Lines read `Nodes=n[1-2] CPU_IDs=0-7 Mem=0 GRES=gpu:a100:2(IDX:0,2),nic:1(IDX:0)`.
fn numbers_in(job: &str, is_here: impl Fn(&str) -> bool) -> Option<String> {
    let mut lines =
        job.lines().filter_map(|line| line.trim().strip_prefix("Nodes=")?.split_once(' '));
    let resources = lines.find(|(hosts, _)| is_here(hosts))?.1.split_once("GRES=")?.1;
    let kinds = resources.split(')').filter_map(|resource| resource.split_once("(IDX:"));
    let gpus =
        kinds.filter(|(kind, _)| kind.rsplit(',').next().is_some_and(|k| k.starts_with("gpu")));
    let numbers: CpuSet = gpus.map(|(_, list)| list).join(",").parse().ok()?;
    (!numbers.is_empty()).then(|| numbers.iter().join(","))
}

fn scontrol(arguments: &[&str]) -> Option<String> {
    let output = Command::new("scontrol").args(arguments).stdin(Stdio::null()).output().ok()?;
    output.status.success().then(|| String::from_utf8_lossy(&output.stdout).into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_this_nodes_gpus_are_taken() {
        let job = "JobId=7 JobName=x\n   NodeList=n[1-2]\n   JOB_GRES=gpu:5\n\
                   \x20    Nodes=n1 CPU_IDs=0 Mem=0 GRES=gpu:a100:2(IDX:0-1)\n\
                   \x20    Nodes=n2 CPU_IDs=4 Mem=0 GRES=nic:1(IDX:7),gpu:a100:2(IDX:1,3),gpu:t4:1(IDX:4)\n";
        assert_eq!(numbers_in(job, |hosts| hosts == "n2").as_deref(), Some("1,3,4"));
        assert_eq!(numbers_in(job, |hosts| hosts == "n3"), None);
    }
}
