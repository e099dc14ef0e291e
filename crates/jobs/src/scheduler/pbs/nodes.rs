//! The server's limits, its kinds of node, and the nodes of a job.

use std::collections::HashMap;
use std::ffi::OsStr;

use indexmap::IndexMap;
use itertools::Itertools;
use rankwise_model::job::SchedulerKind;

use super::listing::{Block, blocks};
use super::{command, queue, version};
use crate::Capacity;
use crate::scheduler::cluster::NodeKind;
use crate::scheduler::{Allocation, Cluster, Error, NamedNode, Result, Vacancy, answer, insist};

const DEFAULT_ARRAY_SIZE: u32 = 10_000;
const AVAILABLE: &str = "resources_available.";

pub(super) fn cluster() -> Result<Cluster> {
    if version()?.is_none() {
        let why = "this qsub is not that of OpenPBS or PBS Professional; TORQUE and Grid Engine \
                   take other options";
        return Err(Error::Refused(why.to_owned()));
    }
    let server = answer(command("qstat").arg("-Bf"))?;
    let server = blocks(&server, "Server: ").pop().unwrap_or_default();
    let nodes = pbsnodes(["-a"]);
    let kinds = nodes.iter().flat_map(|node| kinds(node, server.get("default_queue")));
    Ok(Cluster {
        array_size: server.number("max_array_size").unwrap_or(DEFAULT_ARRAY_SIZE),
        kinds: kinds.unique().collect(),
        name: Some(server.name),
        nodes: HashMap::new(),
    })
}

pub(super) fn named() -> HashMap<String, NamedNode> {
    let named = |node: Block| {
        let is_out = |state: &&str| {
            ["down", "offline", "unknown", "stale", "unresolvable"]
                .iter()
                .any(|word| state.to_lowercase().contains(word))
        };
        let (Capacity { cores, gpus }, partition) =
            (capacity(&node), node.get("queue").map(str::to_owned));
        let trouble = node.get("state").filter(is_out).map(str::to_owned);
        (node.name, NamedNode { partition, cores, gpus, trouble })
    };
    pbsnodes(["-a"]).into_iter().map(named).collect()
}

pub(super) fn vacancies() -> Vec<Vacancy> {
    let of_node = |node: Block| {
        let (gpus, used) =
            (capacity(&node).gpus, node.number("resources_assigned.ngpus").unwrap_or(0));
        let idle = if node.get("state") == Some("free") { gpus.saturating_sub(used) } else { 0 };
        // A queue that is tied to nodes may not be one that takes jobs, so none is proposed.
        kinds(&node, None).into_iter().map(move |kind| Vacancy {
            partition: kind.partition,
            is_default: true,
            gpus,
            idle,
        })
    };
    Vacancy::by_partition(pbsnodes(["-a"]).into_iter().flat_map(of_node))
}

/// None, where a site hides them.
fn pbsnodes(arguments: impl IntoIterator<Item: AsRef<OsStr>>) -> Vec<Block> {
    blocks(&answer(command("pbsnodes").args(arguments)).unwrap_or_default(), "")
}

/// One for each queue that it is tied to, be it by PBS or by the customary resource `Qlist`.
fn kinds(node: &Block, default_queue: Option<&str>) -> Vec<NodeKind> {
    // A number is an amount, of which a job may ask for less.
    let words = node.under(AVAILABLE).filter(|(_, value)| !value.starts_with(char::is_numeric));
    let each = words.flat_map(|(name, all)| all.split(',').map(move |one| format!("{name}={one}")));
    let (features, Capacity { cores, gpus }) = (each.sorted().join(","), capacity(node));
    let kind = |queue: Option<&str>| NodeKind {
        partition: queue.map(str::to_owned),
        is_default: queue.is_some() && queue == default_queue,
        features: features.clone(),
        cores,
        gpus: vec![(None, gpus)],
    };
    let queues = node.get("queue").or(node.get(&format!("{AVAILABLE}Qlist")));
    queues.map_or(vec![kind(None)], |all| all.split(',').map(Some).map(kind).collect())
}

fn capacity(node: &Block) -> Capacity {
    let has = |name| node.number(&format!("{AVAILABLE}{name}")).unwrap_or(0);
    Capacity { cores: has("ncpus"), gpus: has("ngpus") }
}

pub(super) fn allocation(job: &str) -> Result<Allocation> {
    let own = insist(|| queue::own_block(job))?.unwrap_or_default();
    let mut nodes = chunks(&own).filter(|nodes| !nodes.is_empty()).ok_or_else(|| {
        Error::Refused(format!("PBS_JOBID is {job}, but that job is not running; unset it"))
    })?;
    // Sites that give out only whole nodes let a job ask for neither cores nor GPUs.
    for node in pbsnodes(nodes.keys()) {
        let is_whole = node.get("state").is_some_and(|state| state.contains("job-exclusive"));
        if let Some(own) = nodes.get_mut(&node.name).filter(|_| is_whole) {
            *own = capacity(&node);
        }
    }
    Ok(Allocation {
        scheduler: SchedulerKind::Pbs,
        job: job.to_owned(),
        nodes: nodes.into_iter().collect(),
        has_threads: false,
    })
}

/// The file has a line for each rank.
pub(super) fn in_file(path: &str) -> Option<Vec<String>> {
    let text = std::fs::read_to_string(path).ok()?;
    Some(text.split_whitespace().unique().map(str::to_owned).collect())
}

/// `exec_host` reads `n1/0*8+n2/0*8`, and `exec_vnode` has the same chunks in parentheses, each made
/// of one or more parts: `(n1:ncpus=8:ngpus=2)+(n2[0]:ncpus=4+n2[1]:ncpus=4)`.
fn chunks(job: &Block) -> Option<IndexMap<String, Capacity>> {
    let hosts = job.get("exec_host")?.split('+').filter_map(|chunk| chunk.split('/').next());
    let mut nodes = IndexMap::new();
    for (host, chunk) in hosts.zip(job.get("exec_vnode")?.split(")+(")) {
        let sum = |name: &str| {
            let values = chunk.split([':', '+', ')']).filter_map(|part| part.strip_prefix(name));
            values.filter_map(|value| value.parse::<u32>().ok()).sum::<u32>()
        };
        let node = nodes.entry(host.to_owned()).or_insert(Capacity { cores: 0, gpus: 0 });
        node.cores += sum("ncpus=");
        node.gpus += sum("ngpus=");
    }
    Some(nodes)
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
        let nodes = blocks(&nodes.map(node).concat(), "");
        let kinds = nodes.iter().flat_map(|node| kinds(node, Some("gpu"))).collect();
        let cluster = Cluster { kinds, ..Cluster::default() };
        let gpus = |queue: Option<&str>, constraint: Option<&str>| {
            let [partition, constraint] = [queue, constraint].map(|text| text.map(str::to_owned));
            cluster.gpus_of_whole_node(&Resources { partition, constraint, ..Default::default() })
        };
        assert_eq!([gpus(None, None), gpus(Some("long"), None)], [Ok(4), Ok(8)]);
        assert_eq!(gpus(Some("other"), Some("mem=1gb:big=false")), Ok(1));
        assert_eq!(gpus(Some("other"), None), Err(vec![1, 2]));
    }

    #[test]
    fn a_hosts_chunks_and_their_parts_add_up() {
        let job = blocks(
            "Job Id: 1.a\n    exec_host = n1/0*8+n2/0*8+n1/1\n    exec_vnode = (n1:ncpus=8:ngpus=2)\
             +(n2[0]:ncpus=4+n2[1]:ngpus=1:ncpus=4)+(n1:ncpus=1)\n",
            "Job Id: ",
        );
        let nodes = chunks(&job[0]).unwrap();
        let sizes = nodes.iter().map(|(host, node)| (&**host, node.cores, node.gpus));
        assert_eq!(sizes.collect_vec(), [("n1", 9, 2), ("n2", 8, 1)]);
    }
}
