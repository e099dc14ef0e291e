//! The nodes of a running job, and what its scheduler can do with them.

use std::time::Duration;

use jiff::Timestamp;
use rankwise_model::job::SchedulerKind;

use crate::Capacity;

/// The facts about a scheduler that hold on every cluster.
#[derive(Debug, PartialEq, Eq)]
pub struct SchedulerInfo {
    pub kind: SchedulerKind,
    /// The program that queues a batch script.
    pub submit_program: &'static str,
    /// The command with which a user lists the partitions.
    pub overview_command: &'static str,
    /// The scheduler starts ranks itself, as job steps of `srun`. Otherwise mpirun or aprun does.
    pub has_steps: bool,
    /// The scheduler can give tasks on the same node separate cores and GPUs.
    pub can_share_nodes: bool,
    /// mpirun's environment reaches the ranks on other nodes without being named.
    pub propagates_env: bool,
    /// The variable that the scheduler copies into `OMP_NUM_THREADS`. It counts the cores of all of
    /// a node's ranks, so the copy must be withheld from a rank.
    pub thread_count_variable: Option<&'static str>,
}

/// The nodes of a running job. The job's environment describes only the first node, or none.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Allocation {
    pub scheduler: &'static SchedulerInfo,
    pub job_id: String,
    pub nodes: Vec<(String, Capacity)>,
    /// The scheduler's CPUs may be hardware threads, of which each core has several.
    pub has_smt: bool,
    /// The generic resources other than whole GPUs that the job has on each of its nodes.
    pub other_gres: Vec<Gres>,
    /// The job is heterogeneous, and `nodes` has only its first component.
    pub has_more_components: bool,
    pub terms: Terms,
}

/// The start and the limits of a running job, as far as its scheduler tells them.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Terms {
    /// The start by this host's clock. It can be late by up to two seconds, and is never early.
    pub started: Option<Timestamp>,
    pub limit: Option<Duration>,
    /// The most memory that the job has on any node.
    pub memory_mib: Option<u64>,
}

impl Allocation {
    pub fn new(
        scheduler: &'static SchedulerInfo,
        job_id: &str,
        nodes: Vec<(String, Capacity)>,
    ) -> Self {
        Self {
            scheduler,
            job_id: job_id.to_owned(),
            nodes,
            has_smt: false,
            other_gres: Vec::new(),
            has_more_components: false,
            terms: Terms::default(),
        }
    }
}

/// One of Slurm's generic resources.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Gres {
    pub name: String,
    pub count: u64,
}

impl Gres {
    /// The resources through which jobs share a GPU.
    pub(super) const GPU_SHARES: [&str; 2] = ["shard", "mps"];

    pub fn is_share_of_gpu(&self) -> bool {
        Self::GPU_SHARES.contains(&self.name.as_str())
    }
}
