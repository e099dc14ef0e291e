//! What rankwise needs from a batch scheduler.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use rankwise_model::env::Env;
use rankwise_model::job::QueuedJob;

use super::{
    Allocation, BatchScript, CancelMode, Cluster, Directive, JobArray, JobState, Node,
    PartitionGpus, Queue, Result, SchedulerInfo,
};
use crate::Job;

pub trait Scheduler: Sync {
    fn info(&self) -> &'static SchedulerInfo;

    // The cluster

    /// Reads the cluster's limits and node types. A site may hide its nodes, and then has no types.
    fn cluster(&self) -> Result<Cluster>;

    /// Lists the cluster's nodes by name.
    fn nodes(&self) -> Result<HashMap<String, Node>>;

    /// Counts the total and the idle GPUs of each partition that has GPUs.
    fn partition_gpus(&self) -> Result<Vec<PartitionGpus>>;

    // New jobs

    /// Returns the job-file key that replaces `option`, if rankwise must set that option itself.
    fn replacement_for(&self, option: &Directive) -> Option<&'static str>;

    fn render(&self, script: &BatchScript) -> String;

    /// Checks that the scheduler would accept the script, as far as it can tell without queueing it.
    fn validate(&self, script: &BatchScript) -> Result<()>;

    /// Queues `file`, which holds the rendered script.
    fn submit(&self, script: &BatchScript, file: &Path, cluster: &Cluster) -> Result<QueuedJob>;

    /// Returns the command that runs `argv` on the first node of a new job, which ends with `argv`.
    /// The job inherits this process's environment and `added_env`.
    fn interactive(
        &self,
        job: &Job,
        array: &JobArray,
        argv: &[String],
        has_terminal: bool,
        added_env: &Env,
    ) -> Result<Command>;

    // Queued jobs

    /// Returns the scheduler's id for the element of a job array at this index.
    fn array_element_id(&self, array_id: &str, index: u32) -> String;

    /// Adds the states of these jobs and array indices to `queue`, with as few calls as possible.
    fn query(&self, wanted: &[(&QueuedJob, u32)], queue: &mut Queue) -> Result<()>;

    /// Returns `None` for a job that the scheduler does not know.
    fn job_state(&self, job_id: &str) -> Result<Option<JobState>>;

    fn cancel(&self, jobs: &[&QueuedJob], mode: CancelMode) -> Result<()>;

    // Running jobs

    /// Reads what the environment says about its job. Returns `None` outside this scheduler's jobs.
    fn job_env(&self, env: &Env) -> Option<JobVariables>;

    fn allocation(&self, job_id: &str) -> Result<Allocation>;

    /// Returns `None` for a job without a time limit.
    fn time_left(&self, job_id: &str) -> Result<Option<Duration>>;

    /// Puts a running job back into the queue. Returns `None` if users must submit a new job instead.
    fn requeue(&self, _element_id: &str) -> Option<Result<()>> {
        None
    }

    /// Tells whether the scheduler signals every process of a job step, and not only its ranks.
    fn signals_all_processes(&self) -> Result<bool> {
        Ok(false)
    }
}

/// The facts about a job that the scheduler puts into its environment.
#[derive(Debug, Clone, Default)]
pub struct JobVariables {
    pub id: String,
    /// The id that means only this job. In Slurm, the `id` of an array's last element also means
    /// the whole array.
    pub element_id: String,
    /// The job is known to have one node, on which this process runs.
    pub is_single_local_node: bool,
    /// A file that lists the job's nodes, if they can be used while the scheduler does not answer.
    pub node_file: Option<PathBuf>,
}
