//! Looks at real ranks: this process under a launcher, or others that are already running.

mod compute_threads;
mod meeting;
mod openmp;
mod running;
mod verdict;

use std::io;

use itertools::Itertools;
pub use meeting::gather;
use rankwise_linux::{host_name, memory_policy};
use rankwise_model::binding::{Binding, ObservedBinding};
use rankwise_model::finding::Finding;
use rankwise_model::hardware::{CpuSet, GpuRef, Topology, Vendor};
pub use running::{GpuUses, busiest_process, running_ranks};
use serde::{Deserialize, Serialize};
pub use verdict::judge;

use crate::judge::PlacedBy;
use crate::marker::Marker;
use crate::plan::{UCX_DEVICES, nics, team_size};
use crate::visible::View;
use crate::{DetectedLauncher, LaunchContext, Pool, RankIdentity, pool};

/// One rank, and what it knows of its job.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct RankObservation {
    pub observed: ObservedBinding,
    pub launch_id: String,
    local_size: Option<u32>,
    placed_by: PlacedBy,
    omp_num_threads: Option<u32>,
    job_cpus: CpuSet,
    job_gpus: Vec<GpuRef>,
    job_gpu_count: usize,
    gpus_are_isolated: bool,
    pool_findings: Vec<Finding>,
    /// GPU variables that together leave other GPUs than the first of them names.
    conflict: Option<String>,
}

/// This process, whose OpenMP runtime is started for it. `runtime` asks the vendor's
/// runtime for its GPUs.
pub fn this_rank(
    topology: &Topology,
    context: &LaunchContext,
    launch: &RankIdentity,
    runtime: impl FnOnce(Vendor) -> Option<Vec<GpuRef>>,
) -> io::Result<RankObservation> {
    let threads = openmp::team(&context.env)?;
    let view = View::new(topology, &context.env);
    let listed = runtime(view.vendor).map(|gpus| as_on_node(view, gpus));
    let mut report = RankObservation::new(topology, context, launch, listed);
    let observed = &mut report.observed;
    observed.pid = std::process::id();
    observed.program = "rankwise".to_owned();
    observed.binding.memory = memory_policy::own();
    observed.binding.threads = observed.binding.threads.max(Some(threads.len() as u32));
    // GOMP_CPU_AFFINITY can take threads out of the inherited mask.
    observed.binding.cpus |= &threads.iter().map(|thread| &thread.cpus).collect();
    observed.threads = threads;
    Ok(report)
}

/// The node's entries for the GPUs that a runtime listed, so that all ranks spell them alike.
fn as_on_node(view: View, listed: Vec<GpuRef>) -> Vec<GpuRef> {
    let digits = |gpu: &GpuRef| Some(gpu.uuid.as_ref()?.split_once('-')?.1.to_owned());
    let card = |gpu: &GpuRef| gpu.pci.map(|pci| (pci.domain, pci.bus, pci.device));
    // HIP does not tell a card's partitions apart, so the variables' order does.
    let mut known = [view.effective(), view.accessible()].concat();
    let entry = |gpu: GpuRef| {
        let fits = |other: &GpuRef| {
            card(other) == card(&gpu) && digits(other).zip(digits(&gpu)).is_none_or(|(a, b)| a == b)
        };
        let Some(found) = known.iter().find(|other| fits(other)).cloned() else { return gpu };
        known.retain(|other| other.identity() != found.identity());
        found
    };
    listed.into_iter().map(entry).collect()
}

impl RankObservation {
    pub fn has_peers(&self) -> bool {
        self.local_size != Some(1)
    }

    /// All that follows from what a rank inherited. `listed` are its GPUs, where they are known better.
    fn new(
        topology: &Topology,
        context: &LaunchContext,
        launch: &RankIdentity,
        listed: Option<Vec<GpuRef>>,
    ) -> Self {
        let env = &context.env;
        let view = View::new(topology, env);
        let (derived, gpus_from_runtime) = (view.effective(), listed.is_some());
        let visible = listed.unwrap_or_else(|| derived.clone());
        let local_rank = launch.local_rank.unwrap_or(launch.rank);
        let marker = Marker::of(launch, env);
        let dealt = marker.iter().flat_map(|marker| &marker.gpus);
        let mut gpus = dealt
            .filter_map(|name| visible.iter().find(|gpu| gpu.name == *name))
            .cloned()
            .collect_vec();
        if gpus.is_empty() {
            let by_local_rank = launch.launcher == DetectedLauncher::Torchrun && !launch.is_alone();
            let chosen = visible.iter().cycle().nth(local_rank as usize).filter(|_| by_local_rank);
            gpus = chosen.map_or_else(|| visible.clone(), |gpu| vec![gpu.clone()]);
        }

        let starters = launch.starter.as_ref().and_then(|starter| starter.env.as_ref());
        let job_variables =
            starters.filter(|_| launch.launcher != DetectedLauncher::Flux).unwrap_or(env);
        // Slurm's count is of the step's GPUs, which need not all be meant for this launch.
        let counts = launch.launcher == DetectedLauncher::Slurm;
        let pool = Pool::of_launch(topology, context, launch);
        let affinity = launch
            .daemon()
            .and_then(|daemon| daemon.affinity.as_ref())
            .unwrap_or(&context.affinity);
        Self {
            launch_id: launch.id.clone(),
            local_size: launch.local_size,
            placed_by: marker.map(|marker| marker.placed_by).unwrap_or_default(),
            omp_num_threads: team_size(env),
            job_cpus: pool.reach,
            pool_findings: pool.findings,
            job_gpus: pool::gpus_under(
                topology,
                job_variables,
                affinity,
                context.in_job_cgroup,
                &mut Vec::new(),
            ),
            job_gpu_count: env.parse("SLURM_GPUS_ON_NODE").filter(|_| counts).unwrap_or(0),
            gpus_are_isolated: pool::are_isolated(topology, context, launch),
            conflict: conflict(view, &derived),
            observed: ObservedBinding {
                rank: launch.rank,
                local_rank,
                host: host_name(),
                binding: Binding {
                    cpus: context.affinity.clone(),
                    gpus,
                    nics: env.get(UCX_DEVICES).map(nics::named_in).unwrap_or_default(),
                    threads: team_size(env),
                    ..Binding::default()
                },
                visible_gpus: visible,
                gpus_from_runtime,
                gpu_variable: env.get(view.variable()).map(str::to_owned),
                ..ObservedBinding::default()
            },
        }
    }
}

fn conflict(view: View, effective: &[GpuRef]) -> Option<String> {
    let first = format!("{}={}", view.variable(), view.env.get(view.variable())?);
    let (name, value) = view.second_filters().next()?;
    let meant = view.meant()?;
    (meant != effective || meant.is_empty()).then(|| {
        format!(
            "{name}={value} counts within what {first} leaves, so the runtime shows {} GPUs",
            effective.len()
        )
    })
}
