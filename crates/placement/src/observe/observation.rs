//! What is known about one live rank.

use itertools::Itertools;
use rankwise_linux::host_name;
use rankwise_model::binding::{Binding, ObservedBinding};
use rankwise_model::counted;
use rankwise_model::finding::Finding;
use rankwise_model::hardware::{GpuRef, Topology};
use serde::{Deserialize, Serialize};

use crate::gpu_view::GpuView;
use crate::judge::{Allocation, PlacedBy};
use crate::launch::{DetectedLauncher, LaunchContext, RankIdentity};
use crate::marker::Marker;
use crate::pool::{self, Pool};
use crate::runtime_env::{omp_num_threads, ucx_net_devices};

/// One rank's binding, and what the rules need to know about its launch.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct RankObservation {
    pub observed: ObservedBinding,
    pub launch_id: String,
    pub(super) local_size: Option<u32>,
    pub(super) placed_by: PlacedBy,
    pub(super) omp_num_threads: Option<u32>,
    /// The part of the job's allocation that this rank knows about.
    pub(super) allocation: Allocation,
    pub(super) pool_findings: Vec<Finding>,
    /// A message for the case that one GPU variable filters the selection of another.
    pub(super) gpu_variable_conflict: Option<String>,
}

impl RankObservation {
    pub fn has_peers(&self) -> bool {
        self.local_size != Some(1)
    }

    /// Derives all that follows from what a rank has inherited. `known_gpus` are its visible GPUs,
    /// if the caller has a better source for them than the environment.
    pub(super) fn new(
        topology: &Topology,
        context: &LaunchContext,
        identity: &RankIdentity,
        known_gpus: Option<Vec<GpuRef>>,
    ) -> Self {
        let env = &context.env;
        let view = GpuView::new(topology, env);
        let gpus_from_runtime = known_gpus.is_some();
        let visible_gpus = known_gpus.unwrap_or_else(|| view.visible());
        let marker = identity.marker(env);
        let pool = Pool::of_launch(topology, context, identity);
        let job_env = match identity.launcher_env() {
            Some(launcher_env) if identity.launcher != DetectedLauncher::Flux => launcher_env,
            _ => env,
        };
        let affinity = identity.daemon_affinity().unwrap_or(&context.affinity);
        let in_cgroup = context.in_job_cgroup;
        let allocation = Allocation {
            cpus: pool.job_cpus,
            gpus: pool::allocated_gpus(topology, job_env, affinity, in_cgroup, &mut Vec::new()),
            gpu_count: match identity.launcher {
                DetectedLauncher::Slurm => env.parse("SLURM_GPUS_ON_NODE").unwrap_or(0),
                // Slurm counts the step's GPUs, which need not all be meant for a nested launch.
                _ => 0,
            },
            gpus_are_isolated: pool::gpus_are_isolated(topology, context, identity),
        };
        Self {
            observed: ObservedBinding {
                rank: identity.rank,
                local_rank: identity.local_rank.unwrap_or(identity.rank),
                host: host_name(),
                binding: Binding {
                    cpus: context.affinity.clone(),
                    gpus: own_gpus(&visible_gpus, identity, marker.as_ref()),
                    nics: ucx_net_devices(env).unwrap_or_default(),
                    threads: omp_num_threads(env),
                    ..Binding::default()
                },
                visible_gpus,
                gpus_from_runtime,
                gpu_variable: env.get(view.variable()).map(str::to_owned),
                ..ObservedBinding::default()
            },
            launch_id: identity.id.clone(),
            local_size: identity.local_size,
            placed_by: marker.map(|marker| marker.placed_by).unwrap_or_default(),
            omp_num_threads: omp_num_threads(env),
            allocation,
            pool_findings: pool.findings,
            gpu_variable_conflict: gpu_variable_conflict(view),
        }
    }
}

/// Returns those of the visible GPUs that the rank is expected to use.
fn own_gpus(visible: &[GpuRef], identity: &RankIdentity, marker: Option<&Marker>) -> Vec<GpuRef> {
    let names = marker.iter().flat_map(|marker| &marker.gpus);
    let assigned = names.filter_map(|name| visible.iter().find(|gpu| gpu.name == *name));
    let assigned = assigned.cloned().collect_vec();
    if !assigned.is_empty() {
        return assigned;
    }
    // PyTorch programs call set_device(LOCAL_RANK).
    if identity.launcher == DetectedLauncher::Torchrun
        && !identity.is_alone()
        && !visible.is_empty()
    {
        let local_rank = identity.local_rank.unwrap_or(identity.rank) as usize;
        return vec![visible[local_rank % visible.len()].clone()];
    }
    visible.to_vec()
}

fn gpu_variable_conflict(view: GpuView) -> Option<String> {
    let main_name = view.variable();
    let main_list = view.env.get(main_name)?;
    let (name, list) = *view.secondary_filters().first()?;
    let requested = view.requested()?;
    let visible = view.visible();
    (requested != visible || requested.is_empty()).then(|| {
        format!(
            "{name}={list} selects among the GPUs that {main_name}={main_list} leaves, so the \
             runtime shows {}",
            counted(visible.len(), "GPU")
        )
    })
}
