//! What `check` measured on a node. The verdict comes later, when all nodes can be compared.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::expectations::Expectations;
use super::part::Part;
use super::stage::TestPlan;

/// The name of the resource, and so of the parameter, that gives a task one particular node.
pub const NODE_NAME: &str = "node-name";

/// What one process tested: the whole node, unless the launcher divided its GPUs among ranks.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct NodeCheck {
    /// The scheduler's name for the node.
    pub host: String,
    pub parts: Vec<Part>,
    /// Only one process on each node records the inventory.
    #[serde(rename = "fittings")]
    pub inventory: Option<NodeInventory>,
    pub expected: Expectations,
    /// What was asked for. Records of release 0.1.0 lack this and the times.
    pub plan: Option<TestPlan>,
    pub started: Option<Timestamp>,
    /// The length of this process's whole test.
    pub seconds: Option<f64>,
}

impl NodeCheck {
    /// Checks that this only marks the start of a check, so that one that is killed leaves a trace.
    pub fn is_start_mark(&self) -> bool {
        self.plan.is_some() && self.seconds.is_none() && self.parts.is_empty()
    }
}

/// The hardware that a node has, whether or not it was tested.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct NodeInventory {
    pub processor: String,
    pub cores: u32,
    pub memory_gib: u32,
    /// The number of cards.
    pub gpus: u32,
    /// The number of GPUs as a scheduler counts them, with each MIG instance or partition as one.
    #[serde(default)]
    pub gpu_instances: u32,
    /// The number of GPUs that the scheduler has given the job on this node.
    pub allocated_gpus: Option<u32>,
    /// The indices of allocated GPUs that the node does not have. Only a Prolog is told indices.
    #[serde(default)]
    pub missing_gpu_indices: Vec<u32>,
    /// The names of the fabric ports that are down, such as `mlx5_0:1`.
    pub ports_down: Vec<String>,
    pub ports_up: u32,
    pub fabric_gbit_per_s: u32,
    /// The vendor and the model of the server.
    pub product: Option<String>,
    /// The server's serial number, which only root may read.
    pub serial: Option<String>,
    pub bios: Option<String>,
    pub kernel: Option<String>,
}
