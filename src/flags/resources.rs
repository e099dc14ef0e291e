//! The flags for the resources of each task.

use std::num::NonZeroU32;

use rankwise_jobs::{GpuAmount, Memory, Resources, TimeLimit};
use rankwise_model::job::JobOverrides;

const HEADING: &str = "Resources of each task";

#[derive(clap::Args)]
#[command(next_help_heading = HEADING)]
pub struct ResourceFlags {
    /// The total number of ranks
    #[arg(short = 'n', long, value_name = "N")]
    ranks: Option<NonZeroU32>,

    /// The number of nodes [default: as few as the ranks fit on]
    #[arg(short = 'N', long, value_name = "N")]
    nodes: Option<NonZeroU32>,

    /// The maximum number of ranks on one node
    #[arg(long, value_name = "N")]
    ranks_per_node: Option<NonZeroU32>,

    /// Physical cores for each rank
    #[arg(short, long, value_name = "N")]
    cores_per_rank: Option<NonZeroU32>,

    /// GPUs for each rank; with a fraction such as 0.5, ranks share a GPU
    #[arg(short, long, value_name = "N")]
    gpus_per_rank: Option<GpuAmount>,

    /// GPUs that the ranks of a node share
    #[arg(long, value_name = "N", conflicts_with = "gpus_per_rank")]
    gpus_per_node: Option<u32>,

    /// The GPUs' type, as the scheduler names it
    #[arg(long, value_name = "NAME")]
    gpu_type: Option<String>,

    /// Let no other job run on the task's nodes
    #[arg(long)]
    exclusive: bool,

    #[command(flatten)]
    limits: LimitFlags,
}

// The resources that `resume` can change too. A doc comment here would replace a command's help.
#[derive(Clone, clap::Args)]
#[command(next_help_heading = HEADING)]
pub struct LimitFlags {
    /// The time limit, as 90s, 1h30m, 2d or 01:30:00
    #[arg(short, long)]
    time: Option<TimeLimit>,

    /// Memory on each node, as 32G, or all
    #[arg(long, value_name = "SIZE")]
    memory: Option<Memory>,

    /// The scheduler's partition
    #[arg(short, long, value_name = "NAME")]
    partition: Option<String>,

    /// The account to charge
    #[arg(short = 'A', long, value_name = "NAME")]
    account: Option<String>,

    /// The quality of service
    #[arg(short, long, value_name = "NAME")]
    qos: Option<String>,

    /// Features that the nodes must have, as the scheduler spells them
    #[arg(short = 'C', long, value_name = "FEATURES")]
    constraint: Option<String>,
}

impl ResourceFlags {
    /// Returns each flag for the size of a task, and whether it was given.
    pub(super) fn sizes_given(&self) -> [(&'static str, bool); 8] {
        [
            ("--ranks", self.ranks.is_some()),
            ("--nodes", self.nodes.is_some()),
            ("--ranks-per-node", self.ranks_per_node.is_some()),
            ("--cores-per-rank", self.cores_per_rank.is_some()),
            ("--gpus-per-rank", self.gpus_per_rank.is_some()),
            ("--gpus-per-node", self.gpus_per_node.is_some()),
            ("--gpu-type", self.gpu_type.is_some()),
            ("--exclusive", self.exclusive),
        ]
    }

    pub fn resources(&self) -> Resources {
        let LimitFlags { time, memory, partition, account, qos, constraint } = self.limits.clone();
        Resources {
            ranks: self.ranks,
            nodes: self.nodes,
            ranks_per_node: self.ranks_per_node,
            cores_per_rank: self.cores_per_rank,
            gpus_per_rank: self.gpus_per_rank,
            gpus_per_node: self.gpus_per_node,
            gpu_type: self.gpu_type.clone(),
            exclusive: self.exclusive.then_some(true),
            time,
            memory,
            partition,
            account,
            qos,
            constraint,
            ..Resources::default()
        }
    }
}

impl LimitFlags {
    pub fn overrides(&self) -> JobOverrides {
        let Self { time, memory, partition, account, qos, constraint } = self.clone();
        JobOverrides {
            account,
            memory,
            partition,
            time,
            qos,
            constraint,
            ..JobOverrides::default()
        }
    }
}
