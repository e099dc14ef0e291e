//! What rankwise needs from a batch scheduler.

use std::num::NonZeroU32;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use rankwise_model::env::Env;
use rankwise_model::hardware::HostList;
use rankwise_model::job::QueuedJob;

use super::{
    Allocation, BatchScript, CancelMode, Cluster, Directive, Error, JobArray, JobState, NameKind,
    NameVerdict, Overview, Queue, Result, SchedulerInfo,
};
use crate::Job;

pub trait Scheduler: Sync {
    fn info(&self) -> &'static SchedulerInfo;

    // The cluster

    /// Reads the limits and the nodes of the cluster to which `job` would go.
    fn cluster(&self, job: &Job, request: RequestKind) -> Result<Cluster>;

    fn overview(&self) -> Result<Overview>;

    /// Checks the partition, the account or the QOS of the job's first task.
    fn check_name(&self, job: &Job, kind: NameKind) -> NameVerdict;

    /// Says how a job can be run on a node that is drained or down, if the scheduler has a way.
    fn advice_for_unavailable_nodes(&self, _nodes: &HostList) -> Option<String> {
        None
    }

    // New jobs

    /// Returns the job-file key that replaces `option`, if rankwise must set that option itself.
    fn replacement_for(&self, option: &Directive) -> Option<&'static str>;

    /// Tells whether the job's `scheduler.options` ask for GPUs, or for a share of one.
    fn requests_gpus(&self, _job: &Job) -> bool {
        false
    }

    fn render(&self, script: &BatchScript) -> String;

    /// Asks whether the scheduler would take the script, without queueing it. A certain refusal is
    /// an error.
    fn validate(&self, script: &BatchScript) -> Result<Verdict>;

    /// Queues `file`, which holds the rendered script.
    fn submit(&self, script: &BatchScript, file: &Path, cluster: &Cluster) -> Result<Accepted>;

    /// Returns the command that runs `argv` in a new job, which ends with `argv`. A scheduler that has
    /// steps runs it on this host, and another on the job's first node. The job inherits this
    /// process's environment and `added_env`.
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

    /// Lets a job start that was submitted held.
    fn release(&self, job: &QueuedJob) -> Result<()>;

    /// Keeps the pending tasks of these jobs away from `nodes` too, if the scheduler can do that.
    fn exclude_from_pending(&self, _jobs: &[&QueuedJob], _nodes: &HostList) -> Result<()> {
        Ok(())
    }

    // Running jobs

    /// Reads what the environment says about its job. Returns `None` outside this scheduler's jobs.
    fn job_env(&self, env: &Env) -> Option<JobVariables>;

    /// Reads a job's nodes. `cpus_per_core` is the user's word, for a scheduler that does not know it.
    fn allocation(&self, job_id: &str, cpus_per_core: Option<NonZeroU32>) -> Result<Allocation>;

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

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum RequestKind {
    Batch,
    Interactive,
    /// A batch job for which a trial has found no suitable nodes.
    RefusedBatch,
    /// A batch job whose cost depends on the size of its nodes.
    Estimate,
}

impl RequestKind {
    /// Tells whether the request depends on the cluster's nodes, whose table is costly to fetch.
    pub(super) fn needs_nodes(self, job: &Job) -> bool {
        self != Self::Batch
            || job.takes_all_gpus()
            || job.names_nodes()
            || !job.node_choice().nodelist.0.is_empty()
            || job.representatives().any(|task| task.resources().rank_count() > 1)
    }
}

/// What a scheduler says of a job that it does not refuse outright.
#[derive(Debug)]
pub enum Verdict {
    Accepted,
    /// No nodes that are up could hold the job. The scheduler refuses it unless others could.
    NoSuitableNodes(Error),
    /// The scheduler would queue the job, but cannot tell when it would start.
    CannotStartNow(Error),
}

/// A job that the scheduler has queued.
#[derive(Debug)]
pub struct Accepted {
    pub job: QueuedJob,
    /// What the scheduler has printed for the user, such as a site's notice of a changed time limit.
    pub messages: Vec<String>,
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
    /// The ids of a heterogeneous job's components after the first.
    pub later_components: Vec<String>,
}
