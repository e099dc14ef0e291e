//! Where srun's own flags put the ranks of one node.
//!
//! This follows Slurm's `task/affinity` plugin with its default settings, for a job that has the node
//! to itself. Flags that it does not model give no prediction.

mod cpus;
mod gpus;
mod lists;
mod step;

pub use step::{Placement, placements};
