//! NVIDIA's GPUs, through NVML.

mod activity;
mod counters;
mod device;
mod fabric;
mod library;
mod memory_repair;
mod nvlink;
mod pcie;
mod ras;
mod recovery;
mod utilization;

use std::collections::HashMap;

pub(crate) use device::NvidiaSensor;
use library::{handle, nvml, processes};
use rankwise_model::hardware::{Attachment, CpuSet, Gpu, GpuRef, Vendor};
pub(crate) use recovery::diagnose_unopened;

pub fn nvidia_driver() -> Result<String, String> {
    nvml()?
        .sys_driver_version()
        .map_err(|error| format!("NVML does not report the driver's version: {error}"))
}

/// Lists the GPUs that NVML can open, for a sandbox in which the kernel shows none.
pub fn nvidia_gpus(cpus: &CpuSet) -> Vec<Gpu> {
    let Ok(nvml) = nvml() else { return Vec::new() };
    let parts = |index| {
        let device = nvml.device_by_index(index).ok()?;
        let pci = device.pci_info().ok()?.bus_id.parse().ok()?;
        let at = Attachment { pci, cpus: cpus.clone(), bridges: Vec::new() };
        let card = Gpu { uuid: device.uuid().ok(), ..Gpu::new(Vendor::Nvidia, at) };
        let instance = |part| {
            let uuid = device.mig_device_by_index(part).ok()?.uuid().ok();
            Some(Gpu { part: Some(part), uuid, ..card.clone() })
        };
        let instances: Vec<_> =
            (0..device.mig_device_count().unwrap_or(0)).filter_map(instance).collect();
        Some(if instances.is_empty() { vec![card] } else { instances })
    };
    (0..nvml.device_count().unwrap_or(0)).filter_map(parts).flatten().collect()
}

/// Returns, for each process, those of `gpus` on which it computes.
pub fn gpu_uses(gpus: &[Gpu]) -> HashMap<u32, Vec<GpuRef>> {
    let mut uses: HashMap<_, Vec<_>> = HashMap::new();
    for (number, gpu) in
        gpus.iter().filter(|gpu| gpu.vendor == Vendor::Nvidia && gpu.accessible).enumerate()
    {
        for process in handle(gpu).ok().and_then(|device| processes(&device)).into_iter().flatten()
        {
            uses.entry(process.pid).or_default().push(gpu.named(number));
        }
    }
    uses
}
