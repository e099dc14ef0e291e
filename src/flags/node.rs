//! Which node to look at.

use std::path::PathBuf;

use rankwise_linux::Sysroot;
use rankwise_model::hardware::Topology;
use rankwise_placement::{LaunchContext, Pool};

#[derive(clap::Args)]
pub struct NodeFlags {
    /// Another node, from lstopo's XML or from topo --save [default: this node]
    #[arg(long, value_name = "FILE")]
    topology: Option<PathBuf>,
}

impl NodeFlags {
    /// This process's mask and allocation count only on the node that it runs on.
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
