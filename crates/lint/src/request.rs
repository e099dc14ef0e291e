//! What a job asks for, and what one of its steps takes.

use std::time::Duration;

use rankwise_jobs::sbatch::values::{self, SignalRequest, Time};
use rankwise_jobs::sbatch::{ArraySpec, Options};
use rankwise_model::env::Env;

/// The sizes of a job or of a step, as its options state them or imply them. A size is `None` if
/// they do not, since sbatch's command line or the site may then decide it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Shape {
    pub nodes: Option<u32>,
    pub tasks: Option<u32>,
    /// The number of tasks on the fullest node.
    pub tasks_per_node: Option<u32>,
    pub cpus_per_task: Option<u32>,
    pub gpus_per_node: Option<u32>,
    pub gpus_per_task: Option<u32>,
}

/// The resources that a script's directives ask for.
#[derive(Debug, Clone, Default)]
pub struct Request {
    /// Nothing is known of it for a heterogeneous job, or if one of the sizes cannot be read.
    pub shape: Shape,
    pub time_limit: Option<Duration>,
    /// `--mem`, in which 0 stands for all of a node's memory.
    pub mebibytes_per_node: Option<u64>,
    pub is_exclusive: bool,
    pub array: Option<ArraySpec>,
    pub signal: Option<SignalRequest>,
}

/// With one of these, Slurm derives the number of tasks from the node's hardware.
pub(crate) const IMPLY_TASKS: [&str; 7] = [
    "ntasks-per-gpu",
    "ntasks-per-socket",
    "ntasks-per-core",
    "sockets-per-node",
    "cores-per-socket",
    "extra-node-info",
    "tres-per-task",
];

impl Request {
    pub(crate) fn of(options: &Options, has_known_shape: bool) -> Self {
        let shape = Shape::of_job(options).filter(|_| has_known_shape);
        Self {
            shape: shape.unwrap_or_default(),
            time_limit: options.value("time").and_then(values::time).and_then(Time::limit),
            mebibytes_per_node: options.value("mem").and_then(values::mebibytes),
            is_exclusive: options.get("exclusive").is_some_and(|it| it.value.is_none()),
            array: options.value("array").and_then(|text| text.parse().ok()),
            signal: options.value("signal").and_then(values::signal_request),
        }
    }

    /// Returns the variables in which Slurm repeats the request.
    pub(crate) fn variables(&self, options: &Options) -> Env {
        let Shape { nodes, tasks, tasks_per_node, cpus_per_task, gpus_per_node, .. } = self.shape;
        let tasks = tasks.filter(|_| options.has("ntasks") || options.has("ntasks-per-node"));
        let is_plain = |name| options.value(name).is_some_and(|it| it.parse::<u32>().is_ok());
        let sizes = [
            ("SLURM_NNODES", nodes),
            ("SLURM_JOB_NUM_NODES", nodes),
            ("SLURM_NTASKS", tasks),
            ("SLURM_NPROCS", tasks),
            ("SLURM_NTASKS_PER_NODE", tasks_per_node.filter(|_| is_plain("ntasks-per-node"))),
            ("SLURM_CPUS_PER_TASK", cpus_per_task),
            ("SLURM_GPUS_PER_NODE", gpus_per_node.filter(|_| is_plain("gpus-per-node"))),
            ("SLURM_GPUS_ON_NODE", gpus_per_node.filter(|_| !self.is_exclusive)),
        ];
        sizes.into_iter().filter_map(|(name, size)| Some((name, size?.to_string()))).collect()
    }
}

impl Shape {
    /// Returns `None` if a size is given but is no plain number, such as `--nodes=2-4`.
    fn of_job(options: &Options) -> Option<Self> {
        let read = |name, parse: fn(&str) -> Option<u32>| match options.value(name) {
            Some(text) => parse(text).map(|count| Some(count).filter(|&count| count > 0)),
            None => Some(None),
        };
        let count = |name| read(name, |text| text.parse().ok());
        let (nodes, tasks, per_node) =
            (count("nodes")?, count("ntasks")?, count("ntasks-per-node")?);
        let gpus = read("gpus", values::gpu_count)?;
        let gpus_per_task = read("gpus-per-task", values::gpu_count)?;

        let nodes = match (nodes, tasks, per_node) {
            (Some(nodes), Some(tasks), _) => Some(nodes.min(tasks)),
            (None, Some(tasks), Some(per_node)) => Some(tasks.div_ceil(per_node)),
            (None, Some(1), None) => Some(1),
            (nodes, ..) => nodes,
        };
        let has_other_rule = IMPLY_TASKS.iter().any(|name| options.has(name))
            || gpus.is_some() && gpus_per_task.is_some();
        let per_node = match (per_node, tasks, nodes) {
            (per_node, Some(tasks), Some(nodes)) => {
                per_node.map(|most| most.min(tasks)).or(Some(tasks.div_ceil(nodes)))
            }
            (None, None, Some(_)) if !has_other_rule => Some(1),
            (per_node, ..) => per_node,
        };
        let spread_evenly = gpus.zip(nodes).filter(|(gpus, nodes)| gpus % nodes == 0);
        Some(Self {
            nodes,
            tasks: tasks.or(product(nodes, per_node)),
            tasks_per_node: per_node,
            cpus_per_task: count("cpus-per-task")?,
            gpus_per_node: read("gpus-per-node", values::gpu_count)?
                .or(read("gres", values::gpus_in_gres)?)
                .or(product(gpus_per_task, per_node))
                .or(spread_evenly.map(|(gpus, nodes)| gpus / nodes)),
            gpus_per_task,
        })
    }

    pub fn gpus(&self) -> Option<u32> {
        product(self.nodes, self.gpus_per_node)
    }

    /// Tells whether there is certainly more than one task.
    pub fn has_several_tasks(&self) -> bool {
        [self.nodes, self.tasks, self.tasks_per_node].into_iter().any(|size| size > Some(1))
    }
}

pub(crate) fn product(one: Option<u32>, other: Option<u32>) -> Option<u32> {
    one?.checked_mul(other?)
}
