//! What `check` and `doctor` find on a node.

mod dependency;
mod node_check;

pub use dependency::{Dependency, DependencyStatus};
pub use node_check::{
    CheckMetric, Expectations, NODE_NAME, NodeCheck, NodeInventory, Part, PartKind, RasState,
    Rating, Repair, Shares,
};
