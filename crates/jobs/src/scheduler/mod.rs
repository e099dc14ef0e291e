//! Batch schedulers, behind the [`Scheduler`] trait. No code outside this module knows which one it
//! talks to.
//!
//! Each scheduler is reached through its commands and their plain text, which has changed less
//! between releases than their JSON. A new scheduler takes a folder here and an entry in `registry`.

mod allocation;
mod arrays;
mod client;
mod cluster;
mod constraint;
mod current_job;
mod demand;
mod directive;
mod interface;
mod job_id;
mod node;
mod overview;
mod pbs;
mod queue;
mod registry;
mod script;
mod slurm;

pub use allocation::{Allocation, Gres, SchedulerInfo, Terms};
pub use arrays::{JobArray, Throttle, arrays};
pub use client::{Error, Result, retry};
pub use cluster::{Blame, Cluster, UnknownGpus};
pub use current_job::OwnJob;
pub use demand::Demand;
pub use directive::Directive;
pub use interface::{Accepted, RequestKind, Scheduler, Verdict};
pub use job_id::JobId;
pub use node::{Node, PartitionGpus};
pub use overview::{NameKind, NameVerdict, Overview, SiteSetting};
pub use queue::{CancelMode, JobState, Queue};
pub use registry::{choose, element_of, of, on_path, query_jobs, task_id, user_directive};
pub use script::BatchScript;
pub use slurm::limits::{Limits, NodeSize, PartitionLimits};
pub(crate) use slurm::steps;
// Only Slurm takes a user's own batch script.
pub use slurm::user_script;
// Only Slurm describes these things in the environment.
pub use slurm::{
    granted_memory, has_granted_gpus, is_compute_node, is_deleted_with_job, own_node_name,
};
