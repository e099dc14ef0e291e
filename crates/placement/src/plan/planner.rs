//! The inputs and the result of planning.

use itertools::Itertools;
use rankwise_model::binding::Binding;
use rankwise_model::env::Env;
use rankwise_model::finding::Finding;
use rankwise_model::hardware::{Attachment, GpuRef, Topology, Vendor};

use crate::gpu_view::GpuView;
use crate::judge::PlacedBy;
use crate::pool::{CpuShare, Pool};
use crate::request::{GpuNames, Request};

pub struct Planner<'a> {
    pub topology: &'a Topology,
    pub pool: &'a Pool,
    pub request: &'a Request,
    /// The user's environment. A thread count or NICs that it sets are kept.
    pub env: &'a Env,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Plan {
    /// The binding of each local rank. If the pool is one rank's own, only that rank's is valid.
    pub ranks: Vec<Binding>,
    /// The warning that `--cores-per-rank` could not be met as requested.
    pub(super) too_few_cores: Option<Finding>,
}

/// Where a pool's GPUs are among all GPUs of the node. Every rank sees `all` in the same order, so
/// ranks with different pools can still agree on a plan.
pub(super) struct NodeGpus<'a> {
    pub all: Vec<&'a Attachment>,
    /// The indices in `all` of the pool's GPUs.
    pub own: Vec<usize>,
}

impl Planner<'_> {
    pub(crate) fn placed_by(&self) -> PlacedBy {
        if self.request.cpus.is_some() || self.request.gpus.is_some() {
            PlacedBy::Lists
        } else if self.pool.is_common() {
            PlacedBy::Rankwise
        } else {
            PlacedBy::Launcher
        }
    }

    /// Returns the entry for `gpu` in the vendor's variable.
    pub(crate) fn gpu_name<'g>(&self, gpu: &'g GpuRef) -> &'g str {
        let view = self.gpu_view();
        let by_uuid = match self.request.gpu_names {
            Some(names) => names == GpuNames::Uuid,
            // The MPS daemon renumbers the GPUs for its clients.
            None => self.env.has("CUDA_MPS_PIPE_DIRECTORY") && view.requested().is_none(),
        };
        match &gpu.uuid {
            Some(uuid) if by_uuid && view.vendor != Vendor::Intel => uuid,
            _ => &gpu.name,
        }
    }

    pub(super) fn binds_cpus(&self) -> bool {
        self.pool.cpu_share != CpuShare::Unbound || self.request.cpus.is_some()
    }

    pub(super) fn gpu_view(&self) -> GpuView<'_> {
        GpuView::new(self.topology, self.env)
    }

    /// Returns `None` if the pool has no GPU, or one whose location is unknown.
    pub(super) fn node_gpus(&self) -> Option<NodeGpus<'_>> {
        let all =
            self.gpu_view().on_node().sorted_by_key(|gpu| (gpu.at.pci, gpu.part)).collect_vec();
        let index = |own: &GpuRef| {
            all.iter().position(|gpu| Some(gpu.at.pci) == own.pci && gpu.part == own.part)
        };
        let own: Vec<_> = self.pool.gpus.iter().map(index).collect::<Option<_>>()?;
        (!own.is_empty()).then(|| NodeGpus { all: all.iter().map(|gpu| &gpu.at).collect(), own })
    }
}
