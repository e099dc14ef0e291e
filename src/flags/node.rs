//! The flag that chooses between this node and a topology file.

use std::path::PathBuf;

use rankwise_linux::Sysroot;
use rankwise_model::hardware::Topology;
use rankwise_placement::{LaunchContext, Pool};

#[derive(clap::Args)]
pub struct NodeFlags {
    /// Read the node from a file that lstopo (XML) or topo --save wrote [default: this node]
    #[arg(long, value_name = "FILE")]
    topology: Option<PathBuf>,
}

impl NodeFlags {
    /// Returns the topology and the pool. The process's affinity and allocation limit the pool only
    /// if the topology is that of this node.
    pub fn read(&self, context: &LaunchContext) -> anyhow::Result<(Topology, Pool)> {
        let root = Sysroot::from_environment();
        let topology = match &self.topology {
            Some(file) => rankwise_topology::load(file)?,
            None => rankwise_topology::read(&root)?,
        };
        let pool = if self.topology.is_none() && root.is_this_machine() {
            Pool::of_job(&topology, context)
        } else {
            Pool::of_node(&topology, &context.env)
        };
        Ok((topology, pool))
    }
}
