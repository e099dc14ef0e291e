//! Observes the calling process, which stands in for the user's program under a launcher.

use std::io;

use rankwise_linux::memory_policy;
use rankwise_model::hardware::{GpuRef, Topology, Vendor};

use super::observation::RankObservation;
use super::openmp;
use crate::gpu_view::GpuView;
use crate::launch::{LaunchContext, RankIdentity};

/// Observes this process, in which it starts an OpenMP team. `runtime_gpus` asks a vendor's runtime
/// which GPUs it shows.
pub fn this_rank(
    topology: &Topology,
    context: &LaunchContext,
    identity: &RankIdentity,
    runtime_gpus: impl FnOnce(Vendor) -> Option<Vec<GpuRef>>,
) -> io::Result<RankObservation> {
    let threads = openmp::team(&context.env)?;
    let view = GpuView::new(topology, &context.env);
    let gpus = runtime_gpus(view.vendor).map(|gpus| match_to_topology(view, gpus));
    log::debug!("OpenMP has {} threads, and the GPU runtime lists {gpus:?}", threads.len());
    let mut observation = RankObservation::new(topology, context, identity, gpus);
    let observed = &mut observation.observed;
    observed.pid = std::process::id();
    observed.program = "rankwise".to_owned();
    observed.binding.memory = memory_policy::own();
    observed.binding.threads = observed.binding.threads.max(Some(threads.len() as u32));
    // GOMP_CPU_AFFINITY can move threads out of the inherited affinity.
    observed.binding.cpus |= &threads.iter().map(|thread| &thread.cpus).collect();
    observed.threads = threads;
    Ok(observation)
}

/// Replaces the GPUs that a runtime lists by the topology's entries, so that all ranks write the same
/// GPU in the same way.
fn match_to_topology(view: GpuView, mut gpus: Vec<GpuRef>) -> Vec<GpuRef> {
    let card = |gpu: &GpuRef| gpu.pci.map(|pci| (pci.domain, pci.bus, pci.device));
    let uuid_digits = |gpu: &GpuRef| Some(gpu.uuid.as_ref()?.split_once('-')?.1.to_owned());
    // HIP does not distinguish a card's partitions, so their order in the variables decides.
    let mut unmatched = [view.visible(), view.accessible()].concat();
    for gpu in &mut gpus {
        let is_same = |known: &&GpuRef| {
            card(known) == card(gpu)
                && uuid_digits(known).zip(uuid_digits(gpu)).is_none_or(|(a, b)| a == b)
        };
        if let Some(known) = unmatched.iter().find(is_same) {
            *gpu = known.clone();
            unmatched.retain(|other| other.identity() != gpu.identity());
        }
    }
    gpus
}
