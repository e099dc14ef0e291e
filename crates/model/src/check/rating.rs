//! The rates by which `check` judges a part.

use serde::{Deserialize, Serialize};

use super::stage::Stage;
use crate::bench::Unit;

#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    strum::Display,
    strum::VariantArray,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum CheckMetric {
    Bandwidth,
    FmaF32,
    FmaF64,
    Download,
    Readback,
    /// The rate of copies between a GPU and the node's other GPUs.
    Peer,
    Burn,
    Hpl,
    /// The bus bandwidth of an all-reduce over the node's GPUs.
    AllReduce,
    /// The rate of messages to other nodes from the host's memory.
    HostBandwidth,
    /// The rate of messages to other nodes from the GPUs' memory.
    GpuBandwidth,
    /// The time of a small message to another node.
    Latency,
    SequentialWrite,
    SequentialRead,
    RandomWrite,
    RandomRead,
    FileCreation,
}

impl CheckMetric {
    /// Returns the stage that measures this metric. HPL is a command of its own.
    pub fn stage(self) -> Option<Stage> {
        use CheckMetric::*;
        match self {
            Bandwidth | FmaF32 | FmaF64 => Some(Stage::Rates),
            Download | Readback => Some(Stage::Bus),
            Peer => Some(Stage::Peer),
            Burn => Some(Stage::Burn),
            Hpl => None,
            AllReduce => Some(Stage::AllReduce),
            HostBandwidth | GpuBandwidth | Latency => Some(Stage::Network),
            SequentialWrite | SequentialRead | RandomWrite | RandomRead | FileCreation => {
                Some(Stage::Storage)
            }
        }
    }

    pub fn unit(self) -> Unit {
        use CheckMetric::*;
        match self {
            Bandwidth | Download | Readback | Peer | AllReduce | HostBandwidth | GpuBandwidth
            | SequentialWrite | SequentialRead => Unit::GbPerS,
            FmaF32 | FmaF64 | Burn | Hpl => Unit::GflopPerS,
            Latency => Unit::Microseconds,
            RandomWrite | RandomRead => Unit::Iops,
            FileCreation => Unit::FilesPerS,
        }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Rating {
    pub value: f64,
    /// The benchmark's own name for the result. Only rates with the same name are compared.
    pub metric: String,
    /// The peak that follows from the hardware's clocks and widths.
    pub limit: Option<f64>,
}
