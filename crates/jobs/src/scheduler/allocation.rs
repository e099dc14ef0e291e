//! The nodes of a running job, and what its scheduler can do with them.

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
    /// The scheduler's CPUs are hardware threads, of which each core has several.
    pub has_smt: bool,
}
