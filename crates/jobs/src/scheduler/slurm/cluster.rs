//! Reads Slurm's configuration and nodes, with scontrol and sinfo.

use std::collections::HashMap;

use itertools::Itertools;

use super::env::command;
use super::gres::{self, gpu_count};
use crate::scheduler::client::run;
use crate::scheduler::cluster::NodeType;
use crate::scheduler::{Cluster, Node, PartitionGpus, Result};

/// sinfo appends this to the default partition's name, and to the state of a node that does not respond.
const STAR: char = '*';

pub(super) fn config() -> Result<HashMap<String, String>> {
    let listing = run(command("scontrol").args(["show", "config"]))?;
    let pairs = listing.lines().filter_map(|line| line.split_once('='));
    Ok(pairs.map(|(name, value)| (name.trim().to_owned(), value.trim().to_owned())).collect())
}

pub(super) fn read() -> Result<Cluster> {
    let config = config()?;
    let listing = run(command("sinfo").args(["--noheader", "--exact", "--format=%P|%X|%Y|%G|%f"]));
    Ok(Cluster {
        name: config.get("ClusterName").cloned(),
        max_array_size: max_array_size(&config).unwrap_or(Cluster::default().max_array_size),
        node_types: listing.unwrap_or_default().lines().filter_map(parse_node_type).collect(),
        nodes: HashMap::new(),
    })
}

fn max_array_size(config: &HashMap<String, String>) -> Option<u32> {
    let setting = |name| config.get(name).map_or("", String::as_str);
    let mut parameters = setting("SchedulerParameters").split(',');
    let max_tasks = parameters.find_map(|parameter| parameter.strip_prefix("max_array_tasks="));
    max_tasks.into_iter().chain([setting("MaxArraySize")]).filter_map(|n| n.parse().ok()).min()
}

fn parse_node_type(line: &str) -> Option<NodeType> {
    let (partition, sockets, cores, gres, features) = line.splitn(5, '|').collect_tuple()?;
    Some(NodeType {
        partition: Some(partition.trim_end_matches(STAR).to_owned()),
        is_default_partition: partition.ends_with(STAR),
        features: features.to_owned(),
        cores: sockets.parse::<u32>().ok()? * cores.parse::<u32>().ok()?,
        gpus: gres::gpus(gres),
    })
}

pub(super) fn nodes() -> Result<HashMap<String, Node>> {
    let listing = run(command("sinfo").args(["--noheader", "--Node", "--format=%N|%P|%G|%T|%E"]))?;
    // A node has a line for each of its partitions. The default partition's wins.
    let lines_by_node = listing.lines().filter_map(parse_node).into_grouping_map();
    Ok(lines_by_node.min_by_key(|_, node| node.partition.is_some()))
}

fn parse_node(line: &str) -> Option<(String, Node)> {
    const UNAVAILABLE: [&str; 6] = ["down", "drain", "fail", "future", "inval", "unk"];
    let (name, partition, gres, state, reason) = line.splitn(5, '|').collect_tuple()?;
    let is_unavailable =
        state.ends_with(STAR) || UNAVAILABLE.iter().any(|prefix| state.starts_with(prefix));
    let reason = if reason == "none" { "not responding" } else { reason };
    let node = Node {
        partition: (!partition.ends_with(STAR)).then(|| partition.to_owned()),
        cores: 0,
        gpus: gpu_count(gres),
        unavailable_state: is_unavailable.then(|| format!("{state} ({reason})")),
    };
    Some((name.to_owned(), node))
}

pub(super) fn partition_gpus() -> Result<Vec<PartitionGpus>> {
    // Only --Format has GresUsed, and it truncates each field to its width.
    const FIELDS: &str =
        "--Format=Partition:99|,Available:9|,StateLong:30|,Gres:300|,GresUsed:300|,NodeList:99";
    let listing = run(command("sinfo").args(["--noheader", "--Node", FIELDS]))?;
    Ok(parse_partition_gpus(&listing))
}

fn parse_partition_gpus(listing: &str) -> Vec<PartitionGpus> {
    PartitionGpus::sum(listing.lines().filter_map(|line| {
        let (partition, availability, state, gres, gres_used, _) =
            line.split('|').map(str::trim).collect_tuple()?;
        let gpus = gpu_count(gres);
        // A tilde marks a node that is powered down until a job needs it.
        let accepts_jobs = availability == "up" && ["idle", "idle~", "mixed"].contains(&state);
        Some(PartitionGpus {
            partition: Some(partition.trim_end_matches(STAR).to_owned()),
            is_default: partition.ends_with(STAR),
            gpus,
            idle: if accepts_jobs { gpus.saturating_sub(gpu_count(gres_used)) } else { 0 },
        })
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_gpu_is_idle_only_where_a_job_could_start() {
        let listing = "cpu* |up|idle|(null)|gpu:0|c1\n\
            gpu |up|mixed|gpu:a100:4(S:0-1)|gpu:a100:1(IDX:2)|g1\n\
            old |down|idle|gpu:2|gpu:0|g1\n\
            gpu |up|allocated|gpu:4|gpu:(null):0(IDX:N/A)|g2\n\
            gpu |up|idle*|gpu:4|gpu:0|g3\n\
            gpu |up|idle~|gpu:4|gpu:(null):0(IDX:N/A)|g4";
        let partitions = parse_partition_gpus(listing).into_iter();
        let counts = partitions.map(|it| (it.partition.unwrap(), it.idle, it.gpus)).collect_vec();
        assert_eq!(counts, [("gpu".into(), 7, 16), ("old".into(), 0, 2)]);
    }
}
