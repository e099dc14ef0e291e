//! What a Slurm cluster allows a job to ask for.
//!
//! These facts only improve advice. So whatever the controller does not tell in time is left out.

use std::process::Command;
use std::time::{Duration, Instant};

use itertools::Itertools;

use super::cluster::{parse_node, usable_cpus};
use super::env::command;
use super::scontrol::{Config, Entry, scontrol};
use crate::sbatch::Release;
use crate::sbatch::values::{self, Time};

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Limits {
    pub release: Option<Release>,
    /// `MaxArraySize`, which is one more than the highest index of a job array.
    pub max_array_size: Option<u32>,
    /// `KillOnBadExit`: srun ends a step when one of its tasks fails.
    pub kills_on_bad_exit: bool,
    /// A job submit plugin may move a job to another partition, or change what it asks for.
    pub may_change_jobs: bool,
    /// There are none if the site hides them.
    pub partitions: Vec<PartitionLimits>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct PartitionLimits {
    pub name: String,
    pub is_default: bool,
    pub max_time: Option<Duration>,
    pub max_nodes: Option<u32>,
    /// There are none if the site hides them.
    pub nodes: Vec<NodeSize>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct NodeSize {
    /// The CPUs that jobs can get, without those that the site reserves for its daemons.
    pub cpus: u32,
    /// The cores that those CPUs belong to.
    pub cores: u32,
    pub gpus: u32,
    pub mebibytes: u64,
}

impl Limits {
    /// Asks the local cluster, for no longer than `timeout`. Away from a cluster, nothing is known.
    pub fn read(timeout: Duration) -> Self {
        let deadline = Instant::now() + timeout;
        let ask = |command: &mut Command| {
            let time_left = deadline.checked_duration_since(Instant::now())?;
            let output = rankwise_process::output_within(command, time_left).ok()?;
            output.status.success().then(|| String::from_utf8_lossy(&output.stdout).into_owned())
        };
        // sbatch tells its version without the controller, and fails at once without a slurm.conf.
        let Some(version) = ask(command("sbatch").arg("--version")) else { return Self::default() };
        let release = version.split_whitespace().last().and_then(|number| number.parse().ok());
        let show = |entity| ask(scontrol(None).args(["--all", "show", entity])).unwrap_or_default();
        Self { release, ..Self::parse(&show("config"), &show("partition"), &show("node")) }
    }

    fn parse(config: &str, partitions: &str, nodes: &str) -> Self {
        let config = Config::parse(config);
        let memberships = Entry::all(nodes).filter_map(|entry| {
            let (_, node) = parse_node(entry)?;
            let size = NodeSize {
                cpus: usable_cpus(entry)?,
                cores: node.cores,
                gpus: node.gpu_count(),
                mebibytes: node.mebibytes?,
            };
            Some(node.partitions.into_iter().map(move |partition| (partition, size)))
        });
        let mut nodes = memberships.flatten().into_group_map();
        let partitions = Entry::all(partitions).filter_map(|partition| {
            let name = partition.field("PartitionName")?;
            Some(PartitionLimits {
                name: name.to_owned(),
                is_default: partition.field("Default") == Some("YES"),
                max_time: partition.field("MaxTime").and_then(values::time).and_then(Time::limit),
                max_nodes: partition.number("MaxNodes"),
                nodes: nodes.remove(name).unwrap_or_default(),
            })
        });
        Self {
            release: None,
            max_array_size: config.get("MaxArraySize").and_then(|size| size.parse().ok()),
            kills_on_bad_exit: config.get("KillOnBadExit").is_some_and(|value| value != "0"),
            may_change_jobs: ["JobSubmitPlugins", "CliFilterPlugins"]
                .iter()
                .any(|it| config.get(it).is_some()),
            partitions: partitions.collect(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_partition_has_its_limits_and_the_usable_part_of_its_nodes() {
        let limits = Limits::parse(
            "KillOnBadExit = 1\nMaxArraySize = 1001\nJobSubmitPlugins = (null)\n",
            "PartitionName=gpu\n Default=YES MaxNodes=UNLIMITED MaxTime=1-00:00:00\n\n",
            "NodeName=g1 CPUEfctv=56 CPUTot=64 Sockets=2 CoresPerSocket=16\n Gres=gpu:a:4(S:0) RealMemory=500 State=IDLE Partitions=x,gpu\n\n",
        );
        let gpu = PartitionLimits {
            name: "gpu".to_owned(),
            is_default: true,
            max_time: Some(Duration::from_secs(86_400)),
            max_nodes: None,
            nodes: vec![NodeSize { cpus: 56, cores: 28, gpus: 4, mebibytes: 500 }],
        };
        assert_eq!(limits.partitions, [gpu]);
        assert_eq!(
            (limits.max_array_size, limits.kills_on_bad_exit, limits.may_change_jobs),
            (Some(1001), true, false)
        );
    }
}
