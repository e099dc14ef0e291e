//! Lays a job's tasks out on a cluster, by what the scheduler shows of its nodes.

use rankwise_jobs::Job;
use rankwise_jobs::scheduler::{self, Cluster, JobArray, RequestKind, Scheduler};
use rankwise_model::hardware::HostList;
use rankwise_model::job::TaskList;

use crate::error::{Error, Result};

/// The arrays of a job's tasks on one cluster.
pub(super) struct Layout {
    pub scheduler: &'static dyn Scheduler,
    pub cluster: Cluster,
    pub arrays: Vec<JobArray>,
    /// Sentences for the user about what had to be assumed or found out.
    pub notes: Vec<String>,
    /// A trial has found no nodes on which a task could start.
    pub may_wait_long: bool,
    has_asked_for_nodes_again: bool,
}

impl Layout {
    pub(super) fn new(job: &Job, tasks: &TaskList, mut cluster: Cluster) -> Self {
        let scheduler = scheduler::choose(job.scheduler);
        let arrays = scheduler::arrays(job, tasks, &cluster);
        let mut notes = std::mem::take(&mut cluster.assumptions);
        let leaves_gpus_open = |it: &JobArray| it.shape.gpus_per_node.is_none();
        if job.names_nodes() && cluster.nodes.is_empty() && arrays.iter().any(leaves_gpus_open) {
            notes.push(format!(
                "{} does not show its nodes, so a task gets the GPUs that come with an exclusive job. If \
                 those are none at this site, set gpus-per-node.",
                scheduler.info().kind
            ));
        }
        let is_out_of_service = |&name: &&String| {
            let node = cluster.nodes.get(name).filter(|_| !cluster.is_excluded(name));
            node.is_some_and(|node| node.unavailable_state.is_some())
        };
        let named = arrays.iter().filter_map(|array| array.resources.node_name.as_ref());
        let out_of_service: HostList = named.filter(is_out_of_service).collect();
        if !out_of_service.0.is_empty() {
            notes.extend(scheduler.advice_for_unavailable_nodes(&out_of_service));
        }
        Self {
            scheduler,
            cluster,
            arrays,
            notes,
            may_wait_long: false,
            has_asked_for_nodes_again: false,
        }
    }

    /// Returns why the array's job would wait forever, if it names a node that is excluded or out of service.
    pub(super) fn unavailable_node(&self, array: &JobArray) -> Option<String> {
        let name = array.resources.node_name.as_ref()?;
        if self.cluster.is_excluded(name) {
            return Some(format!("{name} is excluded"));
        }
        Some(format!("{name} is {}", self.cluster.nodes.get(name)?.unavailable_state.as_ref()?))
    }

    /// Reads the nodes for a job that has had no need of them so far.
    pub(super) fn fetch_nodes(&mut self, job: &Job) -> Result<()> {
        if self.cluster.nodes.is_empty() && !self.has_asked_for_nodes_again {
            self.has_asked_for_nodes_again = true;
            self.cluster.add_nodes_of(read_cluster(job, RequestKind::RefusedBatch)?);
        }
        Ok(())
    }

    pub(super) fn note_unknown_node_size(&mut self) {
        self.notes.push(format!(
            "{} does not show the size of its nodes, so all ranks of a task are put on one. If they do \
             not fit there, set ranks-per-node or nodes.",
            self.scheduler.info().kind
        ));
    }

    /// Tells whether an array has all its ranks on one node only because the nodes' size is unknown.
    pub(super) fn guesses_node_size(&self) -> bool {
        self.cluster.nodes.is_empty() && self.arrays.iter().any(can_spread_further)
    }
}

pub(super) fn can_spread_further(array: &JobArray) -> bool {
    array.resources.leaves_packing_open() && array.shape.ranks_per_node > 1
}

pub(super) fn read_cluster(job: &Job, request: RequestKind) -> Result<Cluster> {
    job.check_gpus_are_whole().map_err(Error::Refused)?;
    scheduler::choose(job.scheduler).cluster(job, request).map_err(|error| match error {
        scheduler::Error::Missing(_) => {
            Error::Refused(format!("{error}. To run a job on this machine, use rankwise run."))
        }
        other => other.into(),
    })
}
