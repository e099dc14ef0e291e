//! Where tasks run: on this machine, or across the nodes of an allocation.

use std::num::NonZeroU32;

use itertools::Itertools;
use rankwise_jobs::launcher::{self, LauncherSetting};
use rankwise_jobs::scheduler::{Allocation, OwnJob};
use rankwise_jobs::{Capacity, Job, Resources};
use rankwise_linux::{host_name, process_env};
use rankwise_model::finding::Finding;
use rankwise_model::hardware::CpuSet;
use rankwise_model::job::{Footprint, TaskShape};
use rankwise_placement::{EnvChanges, LaunchContext, MAX_LOCAL_RANKS};

use super::machine::{self, Machine};
use super::resource_request::{GpuPart, ResourceRequest, Sharing};
use super::slots::{Slot, Slots};
use crate::error::{Error, Result};

const FIRST_COMPONENT: &str =
    " in its first component, which is the only one that rankwise uses of a heterogeneous job";

pub(crate) enum Backend {
    /// This machine, which may also be the only node of a job whose tasks need no job steps.
    Machine(Box<Machine>),
    Allocation(Allocation),
}

/// The part of the backend that one task has been given.
pub(crate) struct AssignedResources {
    pub request: ResourceRequest,
    pub hosts: Vec<String>,
    pub footprint: Footprint,
    /// The task's CPUs on this machine. In an allocation, the launcher chooses cores and GPUs.
    pub cpus: Option<CpuSet>,
    pub env_changes: EnvChanges,
}

impl Backend {
    /// Chooses the backend for a job whose largest task has `max_ranks`.
    pub(crate) fn find(job: &Job, max_ranks: u32) -> Result<Self> {
        let context = LaunchContext::own()?;
        let backend = match OwnJob::find(&context.env) {
            Some(own) if launcher::needs_allocation(job, max_ranks, &own) => {
                Self::Allocation(own.scheduler.allocation(&own.id, job.cpus_per_core)?)
            }
            _ => Self::Machine(Machine::read(context)?.into()),
        };
        let job_id = backend.allocation().map(|allocation| &allocation.job_id);
        log::debug!("tasks run in allocation {job_id:?} on {}", backend.describe_nodes());
        if job.is_under_pyxis() && !backend.allocation().is_some_and(|it| it.scheduler.has_steps) {
            return Err(Error::Refused(launcher::Error::PyxisNeedsSrun.to_string()));
        }
        Ok(backend)
    }

    /// Chooses the backend inside a batch job. That job has the `shape` that it asked for, so it can
    /// run even if the scheduler does not answer.
    pub(crate) fn for_batch_job(job: &Job, shape: TaskShape) -> Result<Self> {
        let result = Self::find(job, shape.ranks);
        let capacity = Capacity {
            cores: shape.cores_per_rank.unwrap_or(1).saturating_mul(shape.ranks_per_node),
            gpus: shape.gpus_per_node.unwrap_or(0),
        };
        if let Err(Error::Scheduler(error)) = &result
            && let Some(own) = OwnJob::find(&process_env())
            && let Some(allocation) = own.allocation_from_node_file(capacity)
            && allocation.nodes.len() >= shape.nodes as usize
        {
            log::debug!("using the job's node file, since the scheduler failed: {error}");
            return Ok(Self::Allocation(allocation));
        }
        result
    }

    pub(crate) fn allocation(&self) -> Option<&Allocation> {
        match self {
            Self::Machine(_) => None,
            Self::Allocation(allocation) => Some(allocation),
        }
    }

    pub(crate) fn nodes(&self) -> Vec<Capacity> {
        match self {
            Self::Machine(machine) => vec![machine.capacity()],
            Self::Allocation(allocation) => allocation.nodes.iter().map(|&(_, it)| it).collect(),
        }
    }

    /// Returns the position of an allocation's node in [`Self::nodes`].
    pub(crate) fn position_of(&self, name: &str) -> Option<usize> {
        self.allocation()?.nodes.iter().position(|(own, _)| own == name)
    }

    /// Returns the cores and GPUs that every node has.
    pub(crate) fn min_capacity(&self) -> Capacity {
        let nodes = self.nodes();
        Capacity {
            cores: nodes.iter().map(|node| node.cores).min().unwrap_or(0),
            gpus: nodes.iter().map(|node| node.gpus).min().unwrap_or(0),
        }
    }

    fn describe_nodes(&self) -> String {
        let groups = self.nodes().into_iter().dedup_with_count();
        groups
            .map(|(count, it)| format!("{count} x ({} cores, {} GPUs)", it.cores, it.gpus))
            .join(", ")
    }

    pub(crate) fn slots(&self) -> Slots {
        match self {
            Self::Machine(machine) => Slots::new(self.nodes(), machine.cores_near_gpus()),
            Self::Allocation(_) => Slots::new(self.nodes(), Vec::new()),
        }
    }

    /// Spreads a task evenly over as few nodes as hold it.
    pub(crate) fn shape(&self, resources: &Resources) -> Result<TaskShape> {
        let ranks = resources.rank_count();
        let wanted_nodes = resources.nodes.map(u32::from);
        let Some(allocation) = self.allocation() else {
            let message = match wanted_nodes {
                Some(nodes @ 2..) => format!(
                    "a task needs {nodes} nodes, but only this machine is available. Use rankwise \
                     submit, or pass --nodes 1."
                ),
                _ if ranks > MAX_LOCAL_RANKS => {
                    format!("{ranks} ranks are too many for one machine. Use rankwise submit.")
                }
                _ => return Ok(resources.shape_on(1)),
            };
            return Err(Error::Refused(message));
        };
        let max_per_node = resources.ranks_per_node.map_or(u32::MAX, u32::from);
        let fitting_ranks =
            self.nodes().into_iter().map(|it| resources.ranks_on(it).min(max_per_node));
        // With the largest nodes first, each count of nodes is limited by the last one taken.
        for (nodes, fitting) in (1..).zip(fitting_ranks.sorted().rev()) {
            if wanted_nodes.is_none_or(|wanted| wanted == nodes) && ranks.div_ceil(nodes) <= fitting
            {
                return Ok(resources.shape_on(nodes));
            }
        }
        Err(Error::Refused(format!(
            "a task needs {ranks} x ({} cores, {} GPUs) for its ranks, spread evenly{}, but job {} has \
             {}{}. Ask for less, or use a larger allocation.",
            resources.cores_per_rank.map_or(1, u32::from),
            resources.gpus_per_rank.map_or("0".to_owned(), |each| each.to_string()),
            wanted_nodes.map(|nodes| format!(" over {nodes} nodes")).unwrap_or_default(),
            allocation.job_id,
            self.describe_nodes(),
            if allocation.has_more_components { FIRST_COMPONENT } else { "" }
        )))
    }

    /// Returns what a task of this `shape` asks for. See [`ResourceRequest::completed`].
    pub(crate) fn request(
        &self,
        job: &Job,
        resources: &Resources,
        shape: TaskShape,
        sweep_ranks_per_node: Option<u32>,
    ) -> ResourceRequest {
        let env = process_env();
        let is_serial = job.task_count() == 1 || job.at_once == Some(NonZeroU32::MIN);
        let sharing = match self {
            _ if is_serial || resources.is_exclusive() => Sharing::Nowhere,
            // Inside a job, the command's own launcher would use all of the job's cores.
            Self::Machine(_)
                if job.launcher == LauncherSetting::None && OwnJob::find(&env).is_some() =>
            {
                Sharing::Nowhere
            }
            Self::Machine(_) => Sharing::SameNodes,
            Self::Allocation(it) if !launcher::can_share_allocation(job.launcher, it, &env) => {
                Sharing::Nowhere
            }
            Self::Allocation(it) if it.scheduler.can_share_nodes => Sharing::SameNodes,
            Self::Allocation(_) => Sharing::OtherNodes,
        };
        // Job steps cannot divide a GPU.
        let is_here = matches!(self, Self::Machine(_));
        let gpu_part = resources.part_of_gpu().filter(|_| is_here).map(GpuPart::of);
        ResourceRequest { shape, sharing, gpu_part }
            .completed(self.min_capacity(), sweep_ranks_per_node)
    }

    /// Returns a warning if this machine is smaller than a task.
    pub(crate) fn shortage(&self, shape: TaskShape) -> Option<Finding> {
        let Self::Machine(machine) = self else { return None };
        machine::shortage(shape, machine.capacity(), host_name())
    }

    /// Drops from a request the GPUs that this machine does not have.
    pub(crate) fn trim(&self, mut request: ResourceRequest) -> ResourceRequest {
        let Self::Machine(machine) = self else { return request };
        let gpus = machine.capacity().gpus;
        if request.shape.gpus_per_rank > Some(gpus) {
            request.shape.gpus_per_rank = None;
        }
        if gpus == 0 {
            request.shape.gpus_per_node = None;
        }
        request
    }

    fn footprint(&self, request: &ResourceRequest, slots: &[Slot]) -> Footprint {
        let nodes = self.nodes();
        let count =
            |taken: &Option<Vec<usize>>, all| taken.as_ref().map_or(all, |it| it.len() as u32);
        let of_slot = |Slot { node, cores, gpus, .. }: &Slot| {
            Footprint::uniform(1, count(cores, nodes[*node].cores), count(gpus, nodes[*node].gpus))
        };
        let whole: Footprint = slots.iter().map(of_slot).sum();
        Footprint { gpus: whole.gpus * request.gpu_part.map_or(1.0, GpuPart::fraction), ..whole }
    }

    /// Turns the slots that a task has taken into hosts, CPUs and GPUs.
    pub(crate) fn assign(&self, mut request: ResourceRequest, slots: &[Slot]) -> AssignedResources {
        let footprint = self.footprint(&request, slots);
        match self {
            Self::Machine(machine) => {
                let Slot { cores, gpus, .. } = &slots[0];
                AssignedResources {
                    request,
                    hosts: vec![host_name()],
                    footprint,
                    cpus: cores.as_ref().map(|cores| machine.cpus_of(cores)),
                    env_changes: gpus.as_ref().map(|it| machine.show_only(it)).unwrap_or_default(),
                }
            }
            Self::Allocation(allocation) => {
                let nodes = slots.iter().map(|slot| &allocation.nodes[slot.node]);
                let all_gpus = nodes.clone().map(|(_, capacity)| capacity.gpus).min();
                request.shape.gpus_per_node = request.shape.gpus_per_node.or(all_gpus);
                AssignedResources {
                    request,
                    hosts: nodes.map(|(name, _)| name.clone()).collect(),
                    footprint,
                    cpus: None,
                    env_changes: EnvChanges::default(),
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use rankwise_jobs::scheduler;
    use serde_json::json;

    use super::*;

    #[test]
    fn a_task_is_spread_over_as_few_nodes_of_an_allocation_as_hold_it() {
        let nodes = [(8, 4), (8, 4), (4, 2)];
        let nodes = nodes.map(|(cores, gpus)| (String::new(), Capacity { cores, gpus })).into();
        let backend = Backend::Allocation(Allocation::new(
            scheduler::of(Default::default()).info(),
            "7",
            nodes,
        ));
        let mut table = String::new();
        for resources in [
            json!({"ranks": 8}),
            json!({"ranks": 9}),
            json!({"nodes": 3, "ranks": 6}),
            json!({"ranks": 3, "ranks-per-node": 1}),
            json!({"gpus-per-rank": 2, "ranks": 3}),
            json!({"gpus-per-rank": 1, "ranks": 10}),
            json!({"nodes": 4}),
        ] {
            let answer = match backend.shape(&serde_json::from_value(resources.clone()).unwrap()) {
                Ok(it) => format!("nodes: {}, ranks per node: {}", it.nodes, it.ranks_per_node),
                Err(error) => format!("error: {error}"),
            };
            table += &format!("{resources}\n    => {answer}\n");
        }
        insta::assert_snapshot!(table);
    }
}
