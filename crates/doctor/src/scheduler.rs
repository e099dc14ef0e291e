//! The scheduler, this node's part in it, and where GPUs are idle.

use std::cmp::Reverse;

use itertools::Itertools;
use rankwise_jobs::scheduler::{self, OwnJob, PartitionGpus, Scheduler};
use rankwise_linux::{host_name, process_env};
use rankwise_model::check::{Dependency, DependencyStatus};

use crate::programs::way_to_get;
use crate::{Diagnosis, Site};

const NAME: &str = "scheduler";
const OFF: &str = "submit and shell; run works without";
const MOST_LISTED: usize = 6;

pub(super) fn probe() -> Diagnosis {
    let Some(scheduler) = scheduler::on_path() else {
        let missing = Dependency::new(NAME, DependencyStatus::Missing, "no sbatch or qsub on PATH");
        let remedy = way_to_get(&["slurm", "pbs"], "rankwise run job.toml");
        let node = Dependency::ok("this node", format!("{} is in no cluster", host_name()));
        return Diagnosis::from_iter([missing.costing(OFF, remedy), node]);
    };
    ask(scheduler).unwrap_or_else(|error| {
        let said = error.to_string();
        let last_words = said.rsplit("; ").next().unwrap_or_default();
        let broken = Dependency::new(NAME, DependencyStatus::Broken, last_words);
        Diagnosis::from_iter([broken.costing(OFF, scheduler.info().overview_command)])
    })
}

fn ask(scheduler: &dyn Scheduler) -> scheduler::Result<Diagnosis> {
    let name = scheduler.cluster()?.name.map(|name| format!(", cluster {name}"));
    let found =
        Dependency::ok(NAME, format!("{}{}", scheduler.info().kind, name.unwrap_or_default()));
    // A site may hide its nodes.
    let nodes = scheduler.nodes().unwrap_or_default();
    let mut partitions = scheduler.partition_gpus().unwrap_or_default();
    let largest =
        partitions.iter().max_by_key(|it| (it.is_default, it.gpus, Reverse(&it.partition)));
    let partition = largest.filter(|it| !it.is_default).and_then(|it| it.partition.clone());

    partitions.sort_by_key(|it| (Reverse(it.idle), it.partition.clone()));
    let idle = if partitions.is_empty() {
        Dependency::new("idle GPUs", DependencyStatus::Missing, "no partition shows any GPU")
            .costing("jobs that ask for GPUs", scheduler.info().overview_command)
    } else {
        let each = partitions.iter().take(MOST_LISTED).map(
            |PartitionGpus { partition, idle, gpus, .. }| {
                format!("{idle} of {gpus} in {}", partition.as_deref().unwrap_or("any queue"))
            },
        );
        let more = (partitions.len() > MOST_LISTED).then(|| "...".to_owned());
        Dependency::ok("idle GPUs", each.chain(more).join(", "))
    };
    Ok(Diagnosis {
        pieces: vec![found, this_node(nodes.keys()), idle],
        site: Site { partition, ..Site::default() },
    })
}

fn this_node<'a>(nodes: impl Iterator<Item = &'a String>) -> Dependency {
    let (host, variables) = (host_name(), process_env());

    let computes = scheduler::is_compute_node(&host, &variables, nodes);
    let role = match (computes, OwnJob::find(&variables)) {
        (true, Some(job)) => format!("a compute node, in job {}", job.id),
        (true, None) => "a compute node, outside any job".to_owned(),
        (false, Some(job)) => format!("a login node; the nodes of job {} may differ", job.id),
        (false, None) => "a login node; compute nodes may differ".to_owned(),
    };
    Dependency::ok("this node", format!("{host} is {role}"))
}
