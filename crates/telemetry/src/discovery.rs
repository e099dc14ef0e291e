//! Completes the topology with the GPUs that only their driver shows.

use rankwise_linux::Sysroot;
use rankwise_model::hardware::{Topology, Vendor};

use crate::nvidia::nvidia_gpus;

/// Also those that a sandbox shows only through NVML. It can hang in the driver.
pub fn topology_with_all_gpus(root: &Sysroot) -> Result<Topology, rankwise_topology::Error> {
    let mut topology = rankwise_topology::read(root)?;
    if topology.gpus.iter().all(|gpu| gpu.vendor == Vendor::Intel) {
        topology.gpus.splice(..0, nvidia_gpus(&topology.cpus()));
    }
    Ok(topology)
}
