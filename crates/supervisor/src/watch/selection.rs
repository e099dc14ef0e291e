//! Which GPUs to watch.

use itertools::Itertools;
use rankwise_linux::Sysroot;
use rankwise_model::hardware::{Gpu, GpuRef, PciAddress, Topology};
use rankwise_placement::{LaunchContext, Pool, RankIdentity};
use rankwise_telemetry::topology_with_all_gpus;

#[derive(Default)]
pub(super) struct Selection {
    pub topology: Topology,
    /// Each with the number that `nvidia-smi` or ROCm gives it.
    pub gpus: Vec<(String, Gpu)>,
    /// Those that only a variable tells of.
    pub unknown: Vec<GpuRef>,
}

/// The rank's GPUs, or those that `only` names. It can hang in the driver.
pub(super) fn select(
    context: &LaunchContext,
    launch: &RankIdentity,
    only: &[String],
) -> Result<Selection, String> {
    let topology =
        topology_with_all_gpus(&Sysroot::from_environment()).map_err(|e| e.to_string())?;
    let numbered = numbered(&topology);
    let (mut gpus, mut unknown) = (Vec::new(), Vec::new());
    for name in only.iter().map(|name| name.trim()) {
        let is_named = |(number, gpu): &&(String, Gpu)| {
            number.split('.').next() == Some(name)
                || number == name
                || name.parse::<PciAddress>() == Ok(gpu.at.pci)
                || gpu.uuid.as_ref().is_some_and(|uuid| uuid.eq_ignore_ascii_case(name))
        };
        let named = numbered.iter().filter(is_named).cloned().collect_vec();
        if named.is_empty() {
            let known = numbered
                .iter()
                .map(|(number, gpu)| format!("{number} ({})", gpu.at.pci))
                .join(", ");
            let known =
                if known.is_empty() { "there is none" } else { &format!("there are {known}") };
            return Err(format!("no GPU '{}' can be opened here; {known}", name.escape_debug()));
        }
        gpus.extend(named);
    }
    if only.is_empty() {
        for own in Pool::of_launch(&topology, context, launch).gpus {
            match numbered
                .iter()
                .find(|(_, gpu)| (Some(gpu.at.pci), gpu.part) == (own.pci, own.part))
            {
                Some(gpu) => gpus.push(gpu.clone()),
                None => unknown.push(own),
            }
        }
    }
    let gpus = numbered.iter().filter(|gpu| gpus.contains(gpu)).cloned().collect();
    Ok(Selection { topology, gpus, unknown })
}

/// A MIG instance is `CARD.INSTANCE`.
fn numbered(topology: &Topology) -> Vec<(String, Gpu)> {
    let accessible = topology.gpus.iter().filter(|gpu| gpu.accessible).collect_vec();
    let cards = accessible.chunk_by(|a, b| a.is_mig() && a.at.pci == b.at.pci);
    let name = |number, gpu: &Gpu| match gpu.part.filter(|_| gpu.is_mig()) {
        Some(part) => format!("{number}.{part}"),
        None => format!("{number}"),
    };
    cards
        .enumerate()
        .flat_map(|(number, parts)| parts.iter().map(move |&gpu| (name(number, gpu), gpu.clone())))
        .collect()
}
