//! Reads Slurm's partitions and nodes.

use indexmap::IndexMap;
use itertools::Itertools;
use rankwise_linux::process_env;
use rankwise_model::job::SchedulerKind;

use super::env::profile_default;
use super::gres::{self, gpu_count};
use super::options::named_clusters;
use super::scontrol::{Config, Entry, scontrol};
use super::settings::site_settings;
use crate::Job;
use crate::sbatch::Release;
use crate::scheduler::client::run;
use crate::scheduler::{Cluster, Node, Overview, PartitionGpus, RequestKind, Result};

/// From this release on, `--nodelist` may have more nodes than `--nodes`.
const PICKS_FROM_NODELIST: Release = Release(23, 2);

pub(super) struct Partition {
    pub name: String,
    is_default: bool,
    pub is_hidden: bool,
    is_up: bool,
}

pub(super) fn read(job: &Job, request: RequestKind) -> Result<Cluster> {
    let env = process_env();
    let default = |option| profile_default(&env, request, option).map(str::to_owned);
    let clusters = named_clusters(job, request, &env);
    // Of several clusters, sbatch picks the one that starts the job first.
    let remote = clusters.filter(|names| *names != "all" && !names.contains(','));
    let config = if remote.is_some() { Config::read(remote)? } else { Config::local()?.clone() };
    let reads_nodes = clusters == remote && request.needs_nodes(job);
    let partitions = if reads_nodes { partitions(remote) } else { Vec::new() };
    let names = |is_wanted: fn(&Partition) -> bool| {
        partitions.iter().filter(move |it| is_wanted(it)).map(|it| it.name.clone())
    };
    Ok(Cluster {
        name: config.cluster_name(),
        kind: SchedulerKind::Slurm,
        max_array_size: config.max_array_size().unwrap_or(Cluster::default().max_array_size),
        nodes: if reads_nodes { nodes(remote) } else { IndexMap::new() },
        default_partition: default("PARTITION").or(names(|it| it.is_default).next()),
        default_constraint: default("CONSTRAINT"),
        hidden_partitions: names(|it| it.is_hidden).collect(),
        node_choice: job.node_choice(),
        picks_from_nodelist: config.release().is_none_or(|it| it >= PICKS_FROM_NODELIST),
        ..Cluster::default()
    })
}

pub(super) fn overview() -> Result<Overview> {
    let config = Config::local()?;
    let nodes = nodes(None);
    Ok(Overview {
        version: config.get("SLURM_VERSION").map(str::to_owned),
        cluster: config.cluster_name(),
        partitions: partition_gpus(&nodes, &partitions(None)),
        nodes: nodes.into_keys().collect(),
        settings: site_settings(config, &process_env()),
    })
}

fn partition_gpus(nodes: &IndexMap<String, Node>, partitions: &[Partition]) -> Vec<PartitionGpus> {
    let complete = |sum: PartitionGpus| {
        let mut visible = partitions.iter().filter(|it| !it.is_hidden);
        let partition = visible.find(|it| Some(&it.name) == sum.partition.as_ref())?;
        let idle = if partition.is_up { sum.idle } else { 0 };
        Some(PartitionGpus { is_default: partition.is_default, idle, ..sum })
    };
    PartitionGpus::sum(nodes.values()).into_iter().filter_map(complete).collect()
}

/// Lists nodes or partitions. The listing is empty if the site hides them with `PrivateData`.
fn show(cluster: Option<&str>, entity: &str) -> String {
    // Without --all, an ordinary user sees neither hidden partitions nor their nodes.
    run(scontrol(cluster).args(["--all", "--details", "show", entity])).unwrap_or_default()
}

pub(super) fn partitions(cluster: Option<&str>) -> Vec<Partition> {
    Entry::all(&show(cluster, "partition")).filter_map(parse_partition).collect()
}

fn parse_partition(entry: Entry) -> Option<Partition> {
    Some(Partition {
        name: entry.field("PartitionName")?.to_owned(),
        is_default: entry.field("Default") == Some("YES"),
        is_hidden: entry.field("Hidden") == Some("YES"),
        is_up: entry.field("State") == Some("UP"),
    })
}

/// sinfo would fetch the same table, but does not show which cores are reserved.
fn nodes(cluster: Option<&str>) -> IndexMap<String, Node> {
    Entry::all(&show(cluster, "node")).filter_map(parse_node).collect()
}

/// Returns a node's CPUs without those that the site reserves for its daemons.
pub(super) fn usable_cpus(node: Entry) -> Option<u32> {
    node.number("CPUEfctv").or(node.number("CPUTot"))
}

pub(super) fn parse_node(entry: Entry) -> Option<(String, Node)> {
    let all_cores = entry.number("Sockets")? * entry.number("CoresPerSocket")?;
    let all_cpus = entry.number("CPUTot")?;

    let gres = entry.field("Gres").unwrap_or_default();
    let state = entry.field("State")?.split('+').collect_vec();
    let used_gpus = gpu_count(entry.field("GresUsed").unwrap_or_default());
    let node = Node {
        partitions: entry.list("Partitions"),
        features: entry.list("AvailableFeatures"),
        cores: (all_cores * usable_cpus(entry)?).checked_div(all_cpus)?,
        gpus: gres::gpus(gres),
        idle_gpus: if takes_jobs_now(&state) {
            gpu_count(gres).saturating_sub(used_gpus)
        } else {
            0
        },
        mebibytes: entry.number("RealMemory").map(u64::from),
        unavailable_state: unavailable_state(&state, entry.line("Reason")),
    };
    Some((entry.field("NodeName")?.to_owned(), node))
}

/// A node that is powered down is started for a job, and one that backfill has plans for still takes
/// a job that ends in time.
fn takes_jobs_now(state: &[&str]) -> bool {
    const OPEN: [&str; 7] =
        ["IDLE", "MIXED", "PLANNED", "POWERED_DOWN", "CLOUD", "DYNAMIC_NORM", "COMPLETING"];
    state.iter().all(|flag| OPEN.contains(flag))
}

fn unavailable_state(state: &[&str], reason: Option<&str>) -> Option<String> {
    const UNAVAILABLE: [(&str, &str); 7] = [
        ("INVALID_REG", "invalid"),
        ("DOWN", "down"),
        ("DRAIN", "drained"),
        ("FAIL", "failing"),
        ("FUTURE", "not in service yet"),
        ("NOT_RESPONDING", "not responding"),
        ("UNKNOWN", "not responding"),
    ];
    let (_, word) = UNAVAILABLE.iter().find(|(flag, _)| state.contains(flag))?;
    // The reason ends with its author and time, in brackets.
    Some(match reason.map(|reason| reason.rsplit_once(" [").map_or(reason, |(text, _)| text)) {
        Some(reason) => format!("{word} ({reason})"),
        None => (*word).to_owned(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn node(name: &str, fields: &str) -> (String, Node) {
        let sizes = "CoresPerSocket=8\n   CPUTot=32 Sockets=2";
        parse_node(Entry(&format!("NodeName={name} {sizes}\n   {fields}\n"))).unwrap()
    }

    #[test]
    fn a_gpu_is_idle_only_where_a_job_could_start() {
        let nodes = [
            node("c1", "State=IDLE Gres=(null) Partitions=cpu"),
            node(
                "g1",
                "State=MIXED+PLANNED Gres=gpu:a:4(S:0-1) GresUsed=gpu:a:1(IDX:2) Partitions=gpu,old,hid",
            ),
            node("g2", "State=ALLOCATED Gres=gpu:4 GresUsed=gpu:(null):0(IDX:N/A) Partitions=gpu"),
            node("g3", "State=IDLE+NOT_RESPONDING Gres=gpu:4 Partitions=gpu"),
            node("g4", "State=IDLE+CLOUD+POWERED_DOWN Gres=gpu:4 Partitions=gpu"),
        ];
        let listing = "PartitionName=gpu\n State=UP\n\nPartitionName=old\n State=DOWN\n\n\
                       PartitionName=hid\n Hidden=YES State=UP\n\n";
        let partitions = Entry::all(listing).filter_map(parse_partition).collect_vec();
        let sums = partition_gpus(&nodes.into(), &partitions).into_iter();
        let counts = sums.map(|it| (it.partition.unwrap(), it.idle, it.gpus)).collect_vec();
        assert_eq!(counts, [("gpu".into(), 7, 16), ("old".into(), 0, 4)]);
    }

    #[test]
    fn reserved_cores_do_not_count_and_a_drained_node_has_its_reason() {
        let fields =
            "CPUEfctv=28 State=IDLE+DRAIN\n   Reason=fan State=x [root@2027-01-04T10:38:28]";
        let (_, node) = node("n1", fields);
        assert_eq!(
            (node.cores, node.unavailable_state.unwrap()),
            (14, "drained (fan State=x)".into())
        );
    }
}
