//! The most that a request can take of a cluster, before the scheduler has seen it.

use std::time::Duration;

use rankwise_model::job::{Footprint, SchedulerKind};

use super::{Cluster, JobArray};
use crate::sbatch::{Directives, Options, values};
use crate::{Job, Resources};

/// What one attempt of a task asks for, or one component of a heterogeneous job.
#[derive(Debug, Clone, PartialEq)]
pub struct Demand {
    footprint: Footprint,
    /// It gets whole nodes, of the kind that `resources` chooses.
    is_exclusive: bool,
    resources: Resources,
    pub limit: Option<Duration>,
}

impl Demand {
    pub fn of_array(job: &Job, JobArray { shape, resources, .. }: &JobArray) -> Self {
        let ranks = u64::from(shape.nodes) * u64::from(shape.ranks_per_node);
        let asked = Footprint {
            cores: ranks.saturating_mul(shape.cores_per_rank.unwrap_or(1).into()),
            ..Footprint::uniform(shape.nodes, 0, shape.gpus_per_node.unwrap_or(0))
        };
        Self {
            footprint: with_gpus_of(job.own_directives().options(), asked, ranks),
            is_exclusive: job.is_exclusive(resources),
            resources: resources.clone(),
            limit: resources.time.map(|time| time.allocated()),
        }
    }

    /// Returns the demand of each component of a batch script. They all end together.
    pub fn of_script(directives: &Directives) -> Vec<Self> {
        let limit = directives.options().value("time").and_then(values::time);
        let limit = limit.and_then(values::Time::limit);
        let limit = limit.map(|limit| Duration::from_secs(limit.as_secs().next_multiple_of(60)));
        directives.components().iter().map(|options| Self::of_options(options, limit)).collect()
    }

    fn of_options(options: &Options, limit: Option<Duration>) -> Self {
        let count = |name| options.value(name)?.parse::<u32>().ok().filter(|&count| count > 0);
        let gpus = options.value("gpus").and_then(values::gpu_count);
        let tasks = count("ntasks").or_else(|| gpus?.checked_mul(count("ntasks-per-gpu")?));
        let per_node = count("ntasks-per-node");
        let most_nodes = options.value("nodes").and_then(|range| {
            range.split(':').next()?.split(['-', ',']).filter_map(|it| it.parse().ok()).max()
        });
        // Without a number of nodes, Slurm may find each task or GPU on another.
        let nodes = most_nodes
            .or(tasks.map(|tasks| tasks.div_ceil(per_node.unwrap_or(1))))
            .or(gpus.filter(|&gpus| gpus > 0))
            .unwrap_or(1);
        let tasks = tasks.map_or(u64::from(nodes) * u64::from(per_node.unwrap_or(1)), u64::from);
        let cores = tasks.saturating_mul(count("cpus-per-task").unwrap_or(1).into());
        let name = |option| options.value(option).map(str::to_owned);
        Self {
            footprint: with_gpus_of(options, Footprint { nodes, cores, gpus: 0.0 }, tasks),
            is_exclusive: takes_whole_nodes(options),
            resources: Resources {
                partition: name("partition"),
                constraint: name("constraint"),
                ..Resources::default()
            },
            limit,
        }
    }

    /// Returns whether only the cluster's nodes tell its cores and GPUs.
    pub fn depends_on_nodes(&self) -> bool {
        self.is_exclusive
    }

    pub fn nodes(&self) -> u32 {
        self.footprint.nodes
    }

    /// Returns `None` if it takes whole nodes, and the cluster does not show their size.
    pub fn footprint_on(&self, cluster: &Cluster) -> Option<Footprint> {
        if !self.is_exclusive {
            return Some(self.footprint);
        }
        let node = cluster.largest_node(&self.resources)?;
        Some(Footprint::uniform(self.nodes(), node.cores, node.gpus))
    }
}

/// Adds the GPUs that sbatch's options ask for, and the cores that come with them.
fn with_gpus_of(options: &Options, asked: Footprint, tasks: u64) -> Footprint {
    /// Few nodes with GPUs have more sockets than this.
    const USUAL_SOCKETS: u64 = 2;

    let nodes = u64::from(asked.nodes);
    let times = |factor: u64, name, parse: fn(&str) -> Option<u32>| {
        options.value(name).and_then(parse).map_or(0, |count| factor.saturating_mul(count.into()))
    };
    let sockets = times(nodes, "sockets-per-node", |it| it.parse().ok()).max(nodes * USUAL_SOCKETS);
    let requests = [
        times(1, "gpus", values::gpu_count),
        times(nodes, "gres", values::gpus_in_gres),
        times(nodes, "gpus-per-node", values::gpu_count),
        times(sockets, "gpus-per-socket", values::gpu_count),
        times(tasks, "gpus-per-task", values::gpu_count),
        times(tasks, "tres-per-task", values::gpus_in_gres),
    ];
    let gpus = requests.into_iter().fold(asked.gpus as u64, u64::max);
    let cores = asked.cores.max(times(gpus, "cpus-per-gpu", |it| it.parse().ok()));
    Footprint { cores, gpus: gpus as f64, ..asked }
}

/// With a value, as in `--exclusive=user`, a job gets only what it asks for.
fn takes_whole_nodes(options: &Options) -> bool {
    options.has("exclusive") && options.value("exclusive").is_none()
}

impl Job {
    /// Returns whether a task with these resources takes whole nodes.
    pub fn is_exclusive(&self, resources: &Resources) -> bool {
        resources.is_exclusive() || takes_whole_nodes(self.own_directives().options())
    }

    /// Reads `scheduler.options` as sbatch would. PBS has no options of those names.
    fn own_directives(&self) -> Directives {
        let for_slurm = self.scheduler != Some(SchedulerKind::Pbs);
        let options = self.scheduler_options.iter().filter(|it| for_slurm && it.name != "-l");
        let arguments: Vec<_> = options.map(super::slurm::argument).collect();
        Directives::parse("").with_command_line(&arguments)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_scripts_directives_bound_its_nodes_cores_and_gpus() {
        for (directives, expected) in [
            ("", Some([1, 1, 0])),
            ("-N 2 --ntasks-per-node 4 -c 8 --gres gpu:a100:4", Some([2, 64, 8])),
            ("-N 2-4 --gpus-per-node 2 --cpus-per-gpu 6", Some([4, 48, 8])),
            ("-n 10 --ntasks-per-node 4 --gpus-per-task 1", Some([3, 10, 10])),
            ("-n 6", Some([6, 6, 0])),
            ("-N 1 -G 4 --ntasks-per-gpu 2", Some([1, 8, 4])),
            ("-N 2 --exclusive=user", Some([2, 2, 0])),
            ("-N 2 --exclusive", None),
        ] {
            let demands = Demand::of_script(&Directives::parse(&format!("#SBATCH {directives}")));
            let footprint = demands[0].footprint_on(&Cluster::default());
            let counts = footprint.map(|it| [it.nodes.into(), it.cores, it.gpus as u64]);
            assert_eq!(counts, expected, "{directives}");
        }
    }
}
