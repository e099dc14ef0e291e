//! The resources that an attempt holds, and what they add up to over time.

use std::iter::Sum;
use std::ops::Add;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

const SECONDS_PER_HOUR: f64 = 3600.0;

/// The nodes of a task, with the physical cores and the GPUs that it has on all of them together.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Footprint {
    pub nodes: u32,
    pub cores: u64,
    /// Tasks that share a GPU each have their part of it.
    pub gpus: f64,
}

impl Footprint {
    pub fn uniform(nodes: u32, cores_per_node: u32, gpus_per_node: u32) -> Self {
        let on_all = |count: u32| u64::from(nodes) * u64::from(count);
        Self { nodes, cores: on_all(cores_per_node), gpus: on_all(gpus_per_node) as f64 }
    }

    pub fn held_for(self, seconds: f64) -> Hours {
        let hours = seconds / SECONDS_PER_HOUR;
        Hours {
            node_hours: f64::from(self.nodes) * hours,
            core_hours: self.cores as f64 * hours,
            gpu_hours: self.gpus * hours,
        }
    }
}

impl Sum for Footprint {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        parts.fold(Self::default(), |sum, part| Self {
            nodes: sum.nodes.saturating_add(part.nodes),
            cores: sum.cores.saturating_add(part.cores),
            gpus: sum.gpus + part.gpus,
        })
    }
}

/// What an attempt was given. A scheduler may give more than was asked for, such as whole nodes.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Grant {
    #[serde(flatten)]
    pub footprint: Footprint,
    /// The start of the allocation, which is before the attempt's own if a prolog has run.
    pub since: Timestamp,
    pub limit_s: Option<u64>,
    /// The most memory that it has on any node, if the scheduler limits that.
    pub memory_mib: Option<u64>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Hours {
    pub node_hours: f64,
    pub core_hours: f64,
    pub gpu_hours: f64,
}

impl Add for Hours {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            node_hours: self.node_hours + other.node_hours,
            core_hours: self.core_hours + other.core_hours,
            gpu_hours: self.gpu_hours + other.gpu_hours,
        }
    }
}

impl Sum for Hours {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        parts.fold(Self::default(), Add::add)
    }
}
