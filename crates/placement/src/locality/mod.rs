//! Which cores, memory and NICs are nearest to a rank. The planner chooses by these functions, and
//! the rules judge by them.

pub(crate) mod memory;
pub(crate) mod nics;

use rankwise_model::binding::MemoryPolicy;
use rankwise_model::hardware::{CpuSet, GpuRef, Locality, PciAddress, Topology};

/// Returns the CPUs of `allowed` and the memory that are nearest to the GPU at `pci`, for a process
/// that drives it. Returns `None` if no allowed CPU is on the GPU's socket.
pub fn binding_near_gpu(
    topology: &Topology,
    allowed: &CpuSet,
    pci: PciAddress,
) -> Option<(CpuSet, MemoryPolicy)> {
    let gpu = topology.gpus.iter().find(|gpu| gpu.at.pci == pci)?;
    let Locality { numa_nodes, sockets, .. } = topology.locality(&gpu.at.cpus);
    let cpus = &[numa_nodes, sockets].into_iter().find(|cpus| cpus.intersects(allowed))? & allowed;
    let policy = memory::preferred(topology, &cpus);
    Some((cpus, policy))
}

/// Returns the locality of several GPUs together. GPUs whose location is unknown add nothing.
pub(crate) fn of_gpus(topology: &Topology, gpus: &[GpuRef]) -> Locality {
    topology.locality(&gpus.iter().filter_map(|gpu| Some(&topology.locate(gpu)?.cpus)).collect())
}
