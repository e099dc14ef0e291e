//! Reads the PBS server's limits and nodes, and the nodes of a job.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::process::Command;

use indexmap::IndexMap;
use itertools::Itertools;

use super::attributes::{self, Object};
use super::queue::find_job;
use crate::Capacity;
use crate::scheduler::client::{all_output, run};
use crate::scheduler::cluster::{GpuCount, NodeType};
use crate::scheduler::{Cluster, Error, Node, PartitionGpus, Result, retry};

const DEFAULT_MAX_ARRAY_SIZE: u32 = 10_000;
const AVAILABLE: &str = "resources_available.";

/// Returns the version of PBS, or `None` if qstat belongs to another scheduler.
pub(super) fn version() -> Result<Option<String>> {
    let text = all_output(Command::new("qstat").arg("--version"))?;
    let line = text.lines().find_map(|line| line.split_once("pbs_version"));
    Ok(line.map(|(_, version)| version.trim_matches([' ', '=']).to_owned()))
}

pub(super) fn read() -> Result<Cluster> {
    if version()?.is_none() {
        let message = "this qsub does not belong to OpenPBS or PBS Professional, and rankwise does \
                       not support TORQUE or Grid Engine";
        return Err(Error::Refused(message.to_owned()));
    }
    let listing = run(Command::new("qstat").arg("-Bf"))?;
    let server = attributes::parse(&listing, "Server: ").pop().unwrap_or_default();
    let nodes = pbsnodes(["-a"]);
    let types = nodes.iter().flat_map(|node| node_types(node, server.get("default_queue")));
    Ok(Cluster {
        max_array_size: server.number("max_array_size").unwrap_or(DEFAULT_MAX_ARRAY_SIZE),
        node_types: types.unique().collect(),
        name: Some(server.name),
        nodes: HashMap::new(),
    })
}

pub(super) fn nodes() -> HashMap<String, Node> {
    const UNAVAILABLE: [&str; 5] = ["down", "offline", "unknown", "stale", "unresolvable"];
    let mut nodes = HashMap::new();
    for node in pbsnodes(["-a"]) {
        let Capacity { cores, gpus } = capacity(&node);
        let partition = node.get("queue").map(str::to_owned);
        let state = node.get("state").unwrap_or_default();
        let is_unavailable = UNAVAILABLE.iter().any(|word| state.to_lowercase().contains(word));
        let unavailable_state = is_unavailable.then(|| state.to_owned());
        nodes.insert(node.name, Node { partition, cores, gpus, unavailable_state });
    }
    nodes
}

pub(super) fn partition_gpus() -> Vec<PartitionGpus> {
    let mut counts = Vec::new();
    for node in pbsnodes(["-a"]) {
        let gpus = capacity(&node).gpus;
        let used = node.number("resources_assigned.ngpus").unwrap_or(0);
        let idle = if node.get("state") == Some("free") { gpus.saturating_sub(used) } else { 0 };
        for NodeType { partition, .. } in node_types(&node, None) {
            // A node's queue may not accept jobs directly, so none is to be proposed to the user.
            counts.push(PartitionGpus { partition, is_default: true, gpus, idle });
        }
    }
    PartitionGpus::sum(counts)
}

/// Lists nodes. The list is empty if the site hides them.
fn pbsnodes(arguments: impl IntoIterator<Item: AsRef<OsStr>>) -> Vec<Object> {
    attributes::parse(&run(Command::new("pbsnodes").args(arguments)).unwrap_or_default(), "")
}

/// Returns a type for each queue that the node serves, by its `queue` or the customary `Qlist`.
fn node_types(node: &Object, default_queue: Option<&str>) -> Vec<NodeType> {
    let features = node
        .with_prefix(AVAILABLE)
        // A number is an amount, of which a job may ask for less.
        .filter(|(_, values)| !values.starts_with(char::is_numeric))
        .flat_map(|(name, values)| values.split(',').map(move |value| format!("{name}={value}")))
        .sorted()
        .join(",");
    let Capacity { cores, gpus } = capacity(node);
    let in_queue = |queue: Option<&str>| NodeType {
        partition: queue.map(str::to_owned),
        is_default_partition: queue.is_some() && queue == default_queue,
        features: features.clone(),
        cores,
        gpus: vec![GpuCount { gpu_type: None, count: gpus }],
    };
    match node.get("queue").or(node.get(&format!("{AVAILABLE}Qlist"))) {
        Some(queues) => queues.split(',').map(Some).map(in_queue).collect(),
        None => vec![in_queue(None)],
    }
}

fn capacity(node: &Object) -> Capacity {
    let available = |name| node.number(&format!("{AVAILABLE}{name}")).unwrap_or(0);
    Capacity { cores: available("ncpus"), gpus: available("ngpus") }
}

pub(super) fn nodes_of_job(job_id: &str) -> Result<Vec<(String, Capacity)>> {
    let job = retry(|| find_job(job_id))?.unwrap_or_default();
    let mut nodes = sum_chunks(&job);
    if nodes.is_empty() {
        return Err(Error::job_not_running("PBS_JOBID", job_id));
    }
    // At a site that allocates only whole nodes, a job need not ask for cores or GPUs.
    for node in pbsnodes(nodes.keys()) {
        if node.get("state").is_some_and(|state| state.contains("job-exclusive"))
            && let Some(allocated) = nodes.get_mut(&node.name)
        {
            *allocated = capacity(&node);
        }
    }
    Ok(nodes.into_iter().collect())
}

/// Adds up a job's chunks by host. `exec_host` reads `n1/0*8+n2/0*8`. `exec_vnode` has the same chunks
/// in parentheses, each of one or more vnodes: `(n1:ncpus=8:ngpus=2)+(n2[0]:ncpus=4+n2[1]:ncpus=4)`.
fn sum_chunks(job: &Object) -> IndexMap<String, Capacity> {
    let mut nodes = IndexMap::new();
    let Some((hosts, chunks)) = job.get("exec_host").zip(job.get("exec_vnode")) else {
        return nodes;
    };
    let hosts = hosts.split('+').filter_map(|chunk| chunk.split('/').next());
    for (host, chunk) in hosts.zip(chunks.split(")+(")) {
        let sum = |name: &str| {
            let values = chunk.split([':', '+', ')']).filter_map(|part| part.strip_prefix(name));
            values.filter_map(|value| value.parse::<u32>().ok()).sum::<u32>()
        };
        let node = nodes.entry(host.to_owned()).or_insert(Capacity { cores: 0, gpus: 0 });
        node.cores += sum("ncpus=");
        node.gpus += sum("ngpus=");
    }
    nodes
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Resources;

    #[test]
    fn the_queue_and_the_constraint_choose_the_nodes() {
        let node = |(gpus, more)| format!("n\n  {AVAILABLE}ngpus = {gpus}\n  {more}\n");
        let nodes = [
            (4, "queue = gpu"),
            (8, "resources_available.Qlist = dgx,long"),
            (1, "resources_available.big = False"),
            (2, "resources_available.big = True"),
        ];
        let nodes = attributes::parse(&nodes.map(node).concat(), "");
        let node_types = nodes.iter().flat_map(|node| node_types(node, Some("gpu"))).collect();
        let cluster = Cluster { node_types, ..Cluster::default() };
        let gpus = |queue: Option<&str>, constraint: Option<&str>| {
            let [partition, constraint] = [queue, constraint].map(|text| text.map(str::to_owned));
            cluster.gpus_of_whole_node(&Resources { partition, constraint, ..Default::default() })
        };
        assert_eq!([gpus(None, None), gpus(Some("long"), None)], [Ok(4), Ok(8)]);
        assert_eq!(gpus(Some("other"), Some("mem=1gb:big=false")), Ok(1));
        assert_eq!(gpus(Some("other"), None), Err(vec![1, 2]));
    }

    #[test]
    fn a_hosts_chunks_and_their_vnodes_add_up() {
        let jobs = attributes::parse_jobs(
            "Job Id: 1.a\n    exec_host = n1/0*8+n2/0*8+n1/1\n    exec_vnode = (n1:ncpus=8:ngpus=2)\
             +(n2[0]:ncpus=4+n2[1]:ngpus=1:ncpus=4)+(n1:ncpus=1)\n",
        );
        let nodes = sum_chunks(&jobs[0]);
        let sizes = nodes.iter().map(|(host, node)| (&**host, node.cores, node.gpus));
        assert_eq!(sizes.collect_vec(), [("n1", 9, 2), ("n2", 8, 1)]);
    }
}
