//! The pool: the CPUs and GPUs that a launch may use on this node.
//!
//! It is not what a rank inherits, because launchers narrow the affinity, assign GPUs, and copy one
//! node's variables to all. Nor is it the cpuset, which without cgroups is the whole node.

mod cpus;
mod gpus;
mod scontrol;
mod share;
mod srun;

pub(crate) use gpus::allocated as allocated_gpus;
use rankwise_model::env::Env;
use rankwise_model::finding::Finding;
use rankwise_model::hardware::{CpuSet, GpuRef, Topology};
pub(crate) use share::{CpuShare, GpuShare};
pub(crate) use srun::gpus_are_isolated;

use crate::gpu_view::GpuView;
use crate::launch::{LaunchContext, RankIdentity};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Pool {
    pub cpus: CpuSet,
    pub gpus: Vec<GpuRef>,
    pub(crate) cpu_share: CpuShare,
    pub(crate) gpu_share: GpuShare,
    /// All CPUs that are known to be the job's. An affinity list may name any of them.
    pub(crate) job_cpus: CpuSet,
    /// Problems that concern all ranks, and that no plan can fix.
    pub(crate) findings: Vec<Finding>,
}

impl Pool {
    /// Returns the pool of a rank that a launcher has started.
    pub fn of_launch(topology: &Topology, context: &LaunchContext, rank: &RankIdentity) -> Self {
        let mut findings = Vec::new();
        let gpus = gpus::of_launch(topology, context, rank, &mut findings);
        let gpu_share = gpus.share;
        let cpus = cpus::of_launch(topology, context, rank, gpu_share, &mut findings);
        let mut pool = Self {
            cpus: cpus.cpus,
            gpus: gpus.gpus,
            cpu_share: cpus.share,
            gpu_share,
            job_cpus: cpus.job_cpus,
            findings,
        };
        // A rank that is bound already keeps what the outer `bind` gave it.
        if !rank.is_alone()
            && let Some(marker) = rank.marker(&context.env)
        {
            pool.cpus = &context.affinity & &topology.allowed.cpus;
            pool.gpus = GpuView::new(topology, &context.env).resolve(&marker.gpus.join(","));
            pool.cpu_share = CpuShare::PerRank;
            pool.gpu_share = GpuShare::PerRank;
        }
        pool
    }

    /// Returns the pool that ranks would have if this process started them.
    pub fn of_job(topology: &Topology, context: &LaunchContext) -> Self {
        let LaunchContext { env, affinity, in_job_cgroup, .. } = context;
        let mut findings = Vec::new();
        let gpus = gpus::allocated(topology, env, affinity, *in_job_cgroup, &mut findings);
        Self { findings, ..Self::common(topology, affinity, gpus) }
    }

    /// Returns the pool of a node in a topology file: its cpuset, and the GPUs that `env` selects.
    pub fn of_node(topology: &Topology, env: &Env) -> Self {
        let view = GpuView::new(topology, env);
        let gpus = match view.requested() {
            Some(gpus) if !topology.gpus.is_empty() => gpus,
            _ => view.accessible(),
        };
        Self::common(topology, &topology.allowed.cpus, gpus)
    }

    #[must_use]
    pub fn with_cpus(self, cpus: CpuSet) -> Self {
        Self { job_cpus: cpus.clone(), cpus, ..self }
    }

    fn common(topology: &Topology, affinity: &CpuSet, gpus: Vec<GpuRef>) -> Self {
        Self {
            cpus: affinity & &topology.allowed.cpus,
            gpus,
            cpu_share: CpuShare::Common,
            gpu_share: GpuShare::Common,
            job_cpus: topology.allowed.cpus.clone(),
            findings: Vec::new(),
        }
    }

    /// Returns whether every rank of the node has this same pool, and so can plan for its peers.
    pub(crate) fn is_common(&self) -> bool {
        self.cpu_share == CpuShare::Common && self.gpu_share == GpuShare::Common
    }
}
