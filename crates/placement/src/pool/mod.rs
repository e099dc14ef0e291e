//! The CPUs and GPUs that a launch may use on this node.
//!
//! What a rank inherited is not that: launchers narrow masks, deal out GPUs, and copy one node's
//! variables to all. Neither is the cpuset, which without cgroups is the whole node.

mod cpus;
mod gpus;
mod scontrol;
mod srun;

pub(crate) use gpus::under as gpus_under;
use rankwise_model::env::Env;
use rankwise_model::finding::{Code, Finding, Severity};
use rankwise_model::hardware::{CpuSet, GpuRef, Topology};
pub(crate) use srun::are_isolated;

use crate::marker::Marker;
use crate::visible::View;
use crate::{LaunchContext, RankIdentity};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Pool {
    pub cpus: CpuSet,
    pub gpus: Vec<GpuRef>,
    pub(crate) cpu_share: CpuShare,
    pub(crate) gpu_share: GpuShare,
    /// The CPUs that a list may name: all that are known to be the job's.
    pub(crate) reach: CpuSet,
    /// What is poor about it for every rank, and cannot be mended.
    pub(crate) findings: Vec<Finding>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum CpuShare {
    /// All ranks of the node have the same CPUs, to be dealt out.
    Common,
    /// These are this rank's, and its peers' are unknown.
    Own,
    /// No part of them is known to be this rank's, so it is left to the kernel.
    Unpinned,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum GpuShare {
    Common,
    /// These are this rank's. If `exclusive`, every peer has as many others.
    Own {
        exclusive: bool,
    },
}

impl Pool {
    pub fn of_launch(topology: &Topology, context: &LaunchContext, launch: &RankIdentity) -> Self {
        let mut pool = Self::common(topology, &context.affinity, Vec::new());
        gpus::find(&mut pool, topology, context, launch);
        cpus::find(&mut pool, topology, context, launch);
        if let Some(marker) = Marker::of(launch, &context.env).filter(|_| !launch.is_alone()) {
            let names = marker.gpus.join(",");
            pool.gpus = View::new(topology, &context.env).resolve(&names);
            pool.cpus = &context.affinity & &topology.allowed.cpus;
            (pool.cpu_share, pool.gpu_share) = (CpuShare::Own, GpuShare::Own { exclusive: false });
        }
        pool
    }

    /// What ranks would have that this process started.
    pub fn of_job(topology: &Topology, context: &LaunchContext) -> Self {
        let mut findings = Vec::new();
        let gpus = gpus::under(
            topology,
            &context.env,
            &context.affinity,
            context.in_job_cgroup,
            &mut findings,
        );
        Self { findings, ..Self::common(topology, &context.affinity, gpus) }
    }

    /// A node that is only described: all that its description allows, and the variables leave.
    pub fn of_node(topology: &Topology, env: &Env) -> Self {
        let view = View::new(topology, env);
        let gpus = view.meant().filter(|_| !topology.gpus.is_empty());
        Self::common(topology, &topology.allowed.cpus, gpus.unwrap_or_else(|| view.accessible()))
    }

    /// The same with other CPUs, for planning.
    #[must_use]
    pub fn with_cpus(self, cpus: CpuSet) -> Self {
        Self { reach: cpus.clone(), cpus, ..self }
    }

    fn common(topology: &Topology, affinity: &CpuSet, gpus: Vec<GpuRef>) -> Self {
        Self {
            cpus: affinity & &topology.allowed.cpus,
            gpus,
            cpu_share: CpuShare::Common,
            gpu_share: GpuShare::Common,
            reach: topology.allowed.cpus.clone(),
            findings: Vec::new(),
        }
    }

    /// Whether every rank of the node has this same pool, and so can plan for its peers.
    pub(crate) fn is_common(&self) -> bool {
        (self.cpu_share, self.gpu_share) == (CpuShare::Common, GpuShare::Common)
    }
}

fn warning(code: Code, message: impl ToString, advice: &str) -> Finding {
    Finding::new(Severity::Warning, code, "all ranks", message, advice)
}

/// The variables that hold this node's part of the allocation. MPICH gives every rank those of the
/// job's first node, but its daemon has the right ones.
pub(crate) fn node_variables<'a>(context: &'a LaunchContext, launch: &'a RankIdentity) -> &'a Env {
    launch.daemon().and_then(|daemon| daemon.env.as_ref()).unwrap_or(&context.env)
}
