//! The scheduler's job that this process runs in.

use itertools::Itertools;
use rankwise_model::env::Env;
use rankwise_model::job::QueuedJob;

use super::interface::JobVariables;
use super::registry::ALL;
use super::{Allocation, CancelMode, Result, Scheduler};
use crate::Capacity;

#[derive(Clone)]
pub struct OwnJob {
    pub scheduler: &'static dyn Scheduler,
    pub id: String,
    env: JobVariables,
}

impl OwnJob {
    pub fn find(env: &Env) -> Option<Self> {
        ALL.into_iter().find_map(|scheduler| {
            let env = scheduler.job_env(env)?;
            Some(Self { scheduler, id: env.id.clone(), env })
        })
    }

    /// Tells whether the job is known to have one node, on which this process runs.
    pub fn is_single_local_node(&self) -> bool {
        self.env.is_single_local_node
    }

    /// Builds the allocation without asking the scheduler, assuming that each node has `capacity`.
    pub fn allocation_from_node_file(&self, capacity: Capacity) -> Option<Allocation> {
        let text = std::fs::read_to_string(self.env.node_file.as_ref()?).ok()?;
        // The file has a line for each rank.
        let hosts = text.split_whitespace().unique();
        let nodes = hosts.map(|host| (host.to_owned(), capacity)).collect();
        Some(Allocation::new(self.scheduler.info(), &self.id, nodes))
    }

    /// Asks for the nodes of each component of the job. Returns `None` if the scheduler does not
    /// answer. One without job steps is not asked, since it would have to list the whole cluster.
    pub fn components(&self) -> Option<Vec<Allocation>> {
        if !self.scheduler.info().has_steps {
            return None;
        }
        let ids = std::iter::once(&self.id).chain(&self.env.later_components);
        ids.map(|id| self.scheduler.allocation(id, None).ok()).collect()
    }

    /// Cancels this job, and no other element of its array.
    pub fn cancel(&self) -> Result<()> {
        let job = QueuedJob { id: self.env.element_id.clone(), ..QueuedJob::default() };
        self.scheduler.cancel(&[&job], CancelMode::Immediate)
    }

    /// Puts this job back into the queue. Returns `None` if users must submit a new job instead.
    pub fn requeue(&self) -> Option<Result<()>> {
        self.scheduler.requeue(&self.env.element_id)
    }
}
