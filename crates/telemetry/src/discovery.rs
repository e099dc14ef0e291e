//! Finds a node's GPUs, and opens each with its vendor's sensor.

use rankwise_linux::Sysroot;
use rankwise_model::hardware::{Gpu, Topology, Vendor};

use crate::amd::AmdSensor;
use crate::nvidia::{NvidiaSensor, nvidia_gpus};
use crate::sensor::{Quantities, Sensor};

/// Reads the topology, and adds the GPUs that a sandbox shows only through NVML. This can hang in
/// the driver.
pub fn topology_with_all_gpus(root: &Sysroot) -> Result<Topology, rankwise_topology::Error> {
    let mut topology = rankwise_topology::read(root)?;
    if topology.gpus.iter().all(|gpu| gpu.vendor == Vendor::Intel) {
        topology.gpus.splice(..0, nvidia_gpus(&topology.cpus()));
    }
    Ok(topology)
}

/// Returns the GPUs that this process can open, each with the number that `nvidia-smi` or ROCm gives
/// it. A MIG instance's is `CARD.INSTANCE`.
pub fn number_gpus(topology: &Topology) -> Vec<(String, Gpu)> {
    let accessible = Vec::from_iter(topology.gpus.iter().filter(|gpu| gpu.accessible));
    let cards = accessible.chunk_by(|a, b| a.is_mig() && a.at.pci == b.at.pci);
    let mut numbered = Vec::new();
    for (card, instances) in cards.enumerate() {
        for &gpu in instances {
            let number = match gpu.part {
                Some(instance) if gpu.is_mig() => format!("{card}.{instance}"),
                _ => card.to_string(),
            };
            numbered.push((number, gpu.clone()));
        }
    }
    numbered
}

/// Opens a GPU for reading. The error says why this GPU cannot be sampled.
pub fn open_sensor(
    gpu: &Gpu,
    quantities: Quantities,
    root: &Sysroot,
) -> Result<Box<dyn Sensor>, String> {
    match gpu.vendor {
        Vendor::Nvidia => Ok(Box::new(NvidiaSensor::open(gpu, quantities, root)?)),
        Vendor::Amd => Ok(Box::new(AmdSensor::open(gpu, quantities, root)?)),
        Vendor::Intel => Err("rankwise cannot sample Intel GPUs".to_owned()),
    }
}
