//! What `check` finds on a node.

mod node_check;

pub use node_check::{
    CheckMetric, Expectations, NODE_NAME, NodeCheck, NodeInventory, NvLinks, Part, PartKind,
    RasState, Rating, Repair, Shares,
};
