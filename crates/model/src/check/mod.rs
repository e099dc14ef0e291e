//! What `check` finds on a node.

mod expectations;
mod node_check;
mod part;
mod ras;
mod rating;
mod stage;

pub use expectations::{Expectations, Shares};
pub use node_check::{NODE_NAME, NodeCheck, NodeInventory};
pub use part::{ErrorCount, Part, PartKind, UntestedCheck};
pub use ras::{NvLinks, PcieState, RasState, Repair};
pub use rating::{CheckMetric, Rating};
pub use stage::{CheckMode, Stage, TestPlan};
