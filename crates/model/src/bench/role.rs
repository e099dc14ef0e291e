//! What a measurement stands for, so that its readers need not know the benchmarks' names.

use serde::{Deserialize, Serialize};

/// The meaning of a measurement to `check` and `report`. The benchmark that makes it sets it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Role {
    /// The time that one rank computes in a step of a distributed benchmark.
    Computation,
    /// The time that one rank spends on the halo exchange in such a step.
    Exchange,
    /// A copy from one GPU to another.
    PeerCopy,
    /// An all-reduce over the GPUs of one node.
    NodeAllReduce,
    /// A message or a collective between ranks.
    Network,
    /// A copy from pinned host memory to the device.
    HostToDevice,
    /// A copy from the device to pinned host memory.
    DeviceToHost,
    /// The rate by which the device's memory is judged, which is STREAM's triad in f32.
    MemoryBandwidth,
    FmaF32,
    FmaF64,
    /// The pattern test of the device's memory.
    MemoryTest,
    /// The sustained load of `check`.
    Burn,
    SequentialWrite,
    SequentialRead,
    RandomWrite,
    RandomRead,
    FileCreation,
    /// A result of HPL or HPL-MxP.
    Hpl,
    /// A result that no reader treats specially.
    #[default]
    Other,
    /// A role that the record lacks or that only a newer release knows. Reading a measurement
    /// replaces it with [`Role::from_names`].
    #[serde(other)]
    Unknown,
}

impl Role {
    /// Returns the role of a recorded measurement that has no known one.
    pub(super) fn from_names(benchmark: &str, metric: &str) -> Self {
        match benchmark {
            "stencil2d" if metric.starts_with("compute-") => Self::Computation,
            "stencil2d" if metric.starts_with("exchange-") => Self::Exchange,
            "peer" => Self::PeerCopy,
            "network" => Self::Network,
            "bus" if metric.starts_with("download-pinned") => Self::HostToDevice,
            "bus" if metric.starts_with("readback-pinned") => Self::DeviceToHost,
            "stream" if metric == "triad-f32" => Self::MemoryBandwidth,
            "flops" if metric == "fma-f32" => Self::FmaF32,
            "flops" if metric == "fma-f64" => Self::FmaF64,
            "pattern" => Self::MemoryTest,
            "burn" => Self::Burn,
            _ => Self::Other,
        }
    }
}
