//! What a worker and its parent send each other.

use std::path::PathBuf;

use rankwise_benchmarks::{Assignment, Event};
use rankwise_model::binding::MemoryPolicy;
use rankwise_model::hardware::{CpuSet, DeviceInfo, Gpu, Topology};
use rankwise_model::run::{DeviceBinding, Entry, Node};
use serde::{Deserialize, Serialize};

use crate::mpi_rank::MpiRank;

#[derive(Serialize, Deserialize)]
pub(crate) struct WorkerRequest {
    pub assignment: Assignment,
    /// The CPUs and the memory near the device, if they are known.
    pub binding: Option<(CpuSet, MemoryPolicy)>,
    /// The GPU whose sensors are sampled during the timed passes.
    pub gpu: Option<Gpu>,
    pub mpi: Option<MpiSetup>,
}

/// What a worker needs to measure together with the workers of other ranks.
#[derive(Serialize, Deserialize)]
pub(crate) struct MpiSetup {
    pub rank: MpiRank,
    /// This rank's node, for rank 0 to record.
    pub node: Node,
    /// The directory in which this rank records, if it does.
    pub run_directory: Option<PathBuf>,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Message {
    /// The binding that a worker without MPI has in effect.
    Bound(DeviceBinding),
    Event(Event),
    /// An entry of any rank. Only the worker of rank 0 sends these.
    Gathered(Entry),
    /// The directory in which rank 0 records.
    RunDirectory(PathBuf),
}

/// Finds a device among the node's GPUs. The MIG instances of one card differ only in their UUIDs.
pub(crate) fn gpu_of_device(topology: &Topology, device: &DeviceInfo) -> Option<Gpu> {
    let is_device = |gpu: &&Gpu| {
        let uuids = gpu.uuid.as_ref().zip(device.uuid);
        let has_same_uuid = uuids.is_some_and(|(own, uuid)| own.ends_with(&uuid.to_string()));
        let is_same_partition = device.partition.is_none() || device.partition == gpu.part;
        Some(gpu.at.pci) == device.pci && is_same_partition && (has_same_uuid || !gpu.is_mig())
    };
    topology.gpus.iter().find(is_device).cloned()
}
