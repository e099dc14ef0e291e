//! Slurm's settings, and its kinds of node.

use std::collections::HashMap;

use itertools::Itertools;
use rankwise_model::bench::MpiFamily;

use super::{command, gpu_count, gpus_in};
use crate::scheduler::cluster::NodeKind;
use crate::scheduler::{Cluster, NamedNode, Result, Vacancy, answer};

pub(super) fn settings() -> Result<HashMap<String, String>> {
    let config = answer(command("scontrol").args(["show", "config"]))?;
    let pairs = config.lines().filter_map(|line| line.split_once('='));
    Ok(pairs.map(|(name, value)| (name.trim().to_owned(), value.trim().to_owned())).collect())
}

pub(super) fn with_nodes() -> Result<Cluster> {
    let settings = settings()?;
    let nodes = answer(command("sinfo").args(["--noheader", "--exact", "--format=%P|%X|%Y|%G|%f"]));
    let mut parameters =
        settings.get("SchedulerParameters").into_iter().flat_map(|all| all.split(','));
    let most_tasks = parameters.find_map(|one| one.strip_prefix("max_array_tasks="));
    let limits = [settings.get("MaxArraySize").map(String::as_str), most_tasks];
    let limit = limits.iter().filter_map(|&limit| limit?.parse().ok()).min();
    let kind = |line: &str| {
        let (partition, sockets, cores, gres, features) = line.splitn(5, '|').collect_tuple()?;
        Some(NodeKind {
            partition: Some(partition.trim_end_matches('*').to_owned()),
            is_default: partition.ends_with('*'),
            features: features.to_owned(),
            cores: sockets.parse::<u32>().ok()? * cores.parse::<u32>().ok()?,
            gpus: gpus_in(gres),
        })
    };
    Ok(Cluster {
        name: settings.get("ClusterName").cloned(),
        array_size: limit.unwrap_or(Cluster::default().array_size),
        kinds: nodes.unwrap_or_default().lines().filter_map(kind).collect(),
        nodes: HashMap::new(),
    })
}

pub(super) fn named_nodes() -> Result<HashMap<String, NamedNode>> {
    answer(command("sinfo").args(["--noheader", "--Node", "--format=%N|%P|%G|%T|%E"]))
        .map(|listing| nodes_in(&listing))
}

/// A node has a line for each of its partitions.
fn nodes_in(listing: &str) -> HashMap<String, NamedNode> {
    let node = |line: &str| {
        let (name, partition, gres, state, reason) = line.splitn(5, '|').collect_tuple()?;
        // A star marks a node that does not answer.
        let is_out = state.ends_with('*')
            || ["down", "drain", "fail", "future", "inval", "unk"]
                .iter()
                .any(|start| state.starts_with(start));
        let node = NamedNode {
            partition: Some(partition.to_owned()).filter(|name| !name.ends_with('*')),
            cores: 0,
            gpus: gpu_count(gres),
            trouble: is_out.then(|| {
                format!("{state} ({})", if reason == "none" { "no answer" } else { reason })
            }),
        };
        Some((name.to_owned(), node))
    };
    listing
        .lines()
        .filter_map(node)
        .into_grouping_map()
        .min_by_key(|_, node| node.partition.is_some())
}

/// Whether srun sets up MPI without being told how.
pub fn has_default_mpi() -> Result<bool> {
    Ok(settings()?.get("MpiDefault").is_some_and(|mpi| !["none", "(null)"].contains(&&**mpi)))
}

/// Whether Slurm sends its signals to all processes of a step. With cgroups it signals only the tasks.
pub fn signals_all_processes() -> Result<bool> {
    let tracking = settings()?.remove("ProctrackType").unwrap_or_default();
    Ok(["proctrack/linuxproc", "proctrack/pgid"].contains(&&*tracking))
}

/// Whether srun has the plugin for it.
pub fn offers(mpi: MpiFamily) -> bool {
    srun_says("--mpi=list", mpi.plugin())
}

pub fn has_pyxis() -> bool {
    srun_says("--help", "--container-image")
}

/// Some releases print on standard error.
fn srun_says(option: &str, word: &str) -> bool {
    command("srun").arg(option).output().is_ok_and(|said| {
        let said = [said.stdout, said.stderr].concat();
        let is_gap = |c: char| c.is_whitespace() || c == '=';
        String::from_utf8_lossy(&said).split(is_gap).any(|said| said == word)
    })
}

pub(super) fn vacancies() -> Result<Vec<Vacancy>> {
    // Only the long form has GresUsed, and it cuts each field to its width.
    const FIELDS: &str =
        "--Format=Partition:99|,Available:9|,StateLong:30|,Gres:300|,GresUsed:300|,NodeList:99";
    answer(command("sinfo").args(["--noheader", "--Node", FIELDS]))
        .map(|listing| vacancies_in(&listing))
}

fn vacancies_in(listing: &str) -> Vec<Vacancy> {
    let node = |line| {
        let (partition, is_up, state, all, used, _) =
            str::split(line, '|').map(str::trim).collect_tuple()?;
        let gpus = gpu_count(all);
        // A tilde marks a node that is powered up for a job.
        let has_room = is_up == "up" && ["idle", "idle~", "mixed"].contains(&state);
        Some(Vacancy {
            partition: Some(partition.trim_end_matches('*').to_owned()),
            is_default: partition.ends_with('*'),
            gpus,
            idle: if has_room { gpus.saturating_sub(gpu_count(used)) } else { 0 },
        })
    };
    Vacancy::by_partition(listing.lines().filter_map(node))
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
        let all =
            vacancies_in(listing).into_iter().map(|it| (it.partition.unwrap(), it.idle, it.gpus));
        assert_eq!(all.collect_vec(), [("gpu".into(), 7, 16), ("old".into(), 0, 2)]);
    }
}
