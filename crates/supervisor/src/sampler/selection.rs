//! Chooses the GPUs to sample.

use itertools::Itertools;
use rankwise_linux::Sysroot;
use rankwise_model::hardware::{Gpu, GpuRef, PciAddress, Topology};
use rankwise_placement::{LaunchContext, Pool, RankIdentity};
use rankwise_telemetry::{number_gpus, topology_with_all_gpus};

#[derive(Default)]
pub(super) struct Selection {
    pub topology: Topology,
    pub gpus: Vec<NumberedGpu>,
    /// The GPUs that a variable names, and that match none of the node's.
    pub unidentified: Vec<GpuRef>,
}

#[derive(Clone, PartialEq)]
pub(super) struct NumberedGpu {
    /// The number that `nvidia-smi` or ROCm gives the GPU. A MIG instance's is `CARD.INSTANCE`.
    pub number: String,
    pub gpu: Gpu,
}

impl NumberedGpu {
    fn has_name(&self, name: &str) -> bool {
        self.number == name
            || self.number.split('.').next() == Some(name)
            || name.parse::<PciAddress>() == Ok(self.gpu.at.pci)
            || self.gpu.uuid.as_ref().is_some_and(|uuid| uuid.eq_ignore_ascii_case(name))
    }

    fn is(&self, other: &GpuRef) -> bool {
        Some(self.gpu.at.pci) == other.pci && self.gpu.part == other.part
    }
}

/// Returns the GPUs that `names` lists, or else the rank's own. This can hang in the driver.
pub(super) fn select(
    context: &LaunchContext,
    identity: &RankIdentity,
    names: &[String],
) -> Result<Selection, String> {
    let topology =
        topology_with_all_gpus(&Sysroot::from_environment()).map_err(|error| error.to_string())?;
    let numbered = number_gpus(&topology).into_iter();
    let mut gpus = numbered.map(|(number, gpu)| NumberedGpu { number, gpu }).collect_vec();
    let mut unidentified = Vec::new();
    if names.is_empty() {
        let own = Pool::of_launch(&topology, context, identity).gpus;
        gpus.retain(|gpu| own.iter().any(|own| gpu.is(own)));
        unidentified = own.into_iter().filter(|own| !gpus.iter().any(|gpu| gpu.is(own))).collect();
    } else {
        let names = names.iter().map(|name| name.trim()).collect_vec();
        if let Some(name) = names.iter().find(|name| !gpus.iter().any(|gpu| gpu.has_name(name))) {
            return Err(no_such_gpu(name, &gpus));
        }
        gpus.retain(|gpu| names.iter().any(|name| gpu.has_name(name)));
    }
    Ok(Selection { topology, gpus, unidentified })
}

fn no_such_gpu(name: &str, gpus: &[NumberedGpu]) -> String {
    let name = name.escape_debug();
    if gpus.is_empty() {
        return format!("there is no GPU '{name}': this process can open no GPU at all");
    }
    let known = gpus.iter().map(|it| format!("{} ({})", it.number, it.gpu.at.pci)).join(", ");
    format!("there is no GPU '{name}' that this process can open. Give --id one of these: {known}")
}
