//! Requests that the cluster, or the node of `--topology`, cannot grant.

use itertools::Itertools;
use rankwise_jobs::scheduler::{Limits, NodeSize, PartitionLimits};
use rankwise_model::env::Env;
use rankwise_model::finding::{Code, Severity};
use rankwise_model::hardware::Topology;
use rankwise_placement::Pool;

use crate::context::Context;
use crate::report::Report;
use crate::request::product;
use crate::script::Script;
use crate::spelling::nearest;
use crate::wording::{clock_time, count, excerpt, write_directive};

pub(super) fn check(script: &Script, context: &Context, report: &mut Report) {
    if let Some(topology) = context.topology {
        check_nodes(script, &[size_of(topology)], "the topology", Severity::Error, report);
    }
    // The limits are those of the local cluster.
    if script.options().has("clusters") || script.directives.is_heterogeneous() {
        return;
    }
    let limits = context.limits;
    if let (Some(array), Some(size)) = (&script.request.array, limits.max_array_size)
        && array.max() >= size
    {
        let message = format!(
            "sbatch refuses index {}, because this cluster has MaxArraySize={size}",
            array.max()
        );
        let advice =
            format!("Keep the indices below {size}, and add an offset to them in the script.");
        report.error(Code::DoesNotFit, script.line_of(&["array"]), message, advice);
    }
    let partitions = partitions_of(script, limits, report);
    if !partitions.is_empty() {
        let name = match partitions[..] {
            [only] => format!("partition {}", only.name),
            _ => {
                format!("partitions {}", excerpt(partitions.iter().map(|it| &it.name).format(",")))
            }
        };
        check_partitions(script, &partitions, &name, report);
        let severity = if limits.may_change_jobs { Severity::Warning } else { Severity::Error };
        if partitions.iter().all(|partition| !partition.nodes.is_empty()) {
            let nodes =
                partitions.iter().flat_map(|partition| &partition.nodes).copied().collect_vec();
            check_nodes(script, &nodes, &name, severity, report);
        }
    }
}

/// A topology does not tell how much memory Slurm leaves to jobs.
fn size_of(topology: &Topology) -> NodeSize {
    let Pool { cpus, gpus, .. } = Pool::of_node(topology, &Env::default());
    let cores = topology.core_count(&cpus) as u32;
    NodeSize { cpus: cpus.len() as u32, cores, gpus: gpus.len() as u32, mebibytes: u64::MAX }
}

/// Returns the partitions in which the job may run, and reports a name that the cluster lacks.
fn partitions_of<'a>(
    script: &Script,
    limits: &'a Limits,
    report: &mut Report,
) -> Vec<&'a PartitionLimits> {
    let all = limits.partitions.iter();
    let Some(list) = script.options().value("partition") else {
        return all.filter(|partition| partition.is_default || limits.may_change_jobs).collect();
    };
    let names = all.clone().map(|partition| partition.name.as_str());
    let is_unknown =
        |name: &&str| !name.contains(['<', '$', '{']) && names.clone().all(|known| known != *name);
    if let Some(unknown) = list.split(',').find(is_unknown)
        && !limits.partitions.is_empty()
    {
        let advice = match nearest(unknown, names.clone(), 2) {
            Some(meant) => write_directive("partition", meant),
            None => format!("Choose one of: {}", excerpt(names.clone().format(", "))),
        };
        // A plugin may translate names of its own.
        let severity = if limits.may_change_jobs { Severity::Info } else { Severity::Error };
        let message = format!(
            "this cluster has no partition {}, so sbatch refuses the job",
            excerpt(unknown)
        );
        report.add(severity, Code::DoesNotFit, script.line_of(&["partition"]), message, advice);
    }
    all.filter(|partition| list.split(',').contains(&partition.name.as_str())).collect()
}

/// A QOS may lift a partition's limits, and most sites accept such a job and let it wait.
fn check_partitions(
    script: &Script,
    partitions: &[&PartitionLimits],
    name: &str,
    report: &mut Report,
) {
    let severity = if script.options().has("qos") { Severity::Info } else { Severity::Warning };
    let max_time = highest(partitions.iter().map(|partition| partition.max_time));
    if let Some(max) = max_time
        && script.request.time_limit > Some(max)
    {
        let max = clock_time(max);
        let message =
            format!("the time limit of {name} is {max}, so the job is refused or waits forever");
        report.add(
            severity,
            Code::DoesNotFit,
            script.line_of(&["time"]),
            message,
            write_directive("time", max),
        );
    }
    let sizes = partitions.iter().map(|partition| {
        let size = Some(partition.nodes.len() as u32).filter(|&size| size > 0);
        partition.max_nodes.into_iter().chain(size).min()
    });
    if let Some(max) = highest(sizes)
        && script.request.shape.nodes > Some(max)
    {
        let message = format!(
            "a job in {name} can have {}, so this one is refused or waits forever",
            count(max, "node")
        );
        report.add(
            severity,
            Code::DoesNotFit,
            script.line_of(&["nodes", "ntasks"]),
            message,
            write_directive("nodes", max),
        );
    }
}

/// Returns `None` if one of the partitions has no limit.
fn highest<T: Ord>(limits: impl Iterator<Item = Option<T>>) -> Option<T> {
    limits.collect::<Option<Vec<T>>>()?.into_iter().max()
}

fn check_nodes(
    script: &Script,
    nodes: &[NodeSize],
    name: &str,
    severity: Severity,
    report: &mut Report,
) {
    let shape = script.request.shape;
    let mut too_large = |options: &[&str], wanted: String, most: String, advice: String| {
        let message = format!(
            "the job needs {wanted} on a node, and the most that a job gets in {name} is {most}"
        );
        report.add(severity, Code::DoesNotFit, script.line_of(options), message, advice);
    };
    let tasks = shape.tasks_per_node.unwrap_or(1);
    let counts_cores = script.options().value("hint") == Some("nomultithread")
        || script.options().value("threads-per-core") == Some("1");
    let cpus_of = |node: &NodeSize| if counts_cores { node.cores } else { node.cpus };
    let most_cpus = nodes.iter().map(cpus_of).max().unwrap_or_default();
    if let Some(cpus) = product(Some(tasks), shape.cpus_per_task.or(Some(1)))
        && cpus > most_cpus
        && !script.options().has("overcommit")
    {
        let advice = match most_cpus / tasks {
            0 => write_directive("ntasks-per-node", most_cpus),
            each => write_directive("cpus-per-task", each),
        };
        too_large(
            &["cpus-per-task", "ntasks-per-node", "ntasks"],
            count(cpus, "CPU"),
            most_cpus.to_string(),
            advice,
        );
    }
    let most_gpus = nodes.iter().map(|node| node.gpus).max().unwrap_or_default();
    if let Some(gpus) = shape.gpus_per_node.filter(|&gpus| gpus > most_gpus) {
        let advice = match most_gpus {
            0 => "Choose a partition with GPUs from: sinfo -o '%P %G'".to_owned(),
            _ => write_directive("gpus-per-node", most_gpus),
        };
        too_large(
            &["gpus-per-node", "gres", "gpus-per-task", "gpus"],
            count(gpus, "GPU"),
            most_gpus.to_string(),
            advice,
        );
    }
    let most_memory = nodes.iter().map(|node| node.mebibytes).max().unwrap_or_default();
    if let Some(memory) = script.request.mebibytes_per_node.filter(|&memory| memory > most_memory) {
        let advice = "For all of a node's memory, write: #SBATCH --mem=0".to_owned();
        too_large(&["mem"], format!("{memory} MiB"), format!("{most_memory} MiB"), advice);
    }
}
