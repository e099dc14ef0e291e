//! `rankwise topo`: shows a node's topology.

use std::path::PathBuf;

use rankwise_model::hardware::{CpuSet, GpuRef, NodeSet, Topology};
use rankwise_placement::LaunchContext;
use rankwise_report::topology_tree;
use serde::Serialize;

use crate::exit::Exit;
use crate::flags::{JsonFlag, NodeFlags};
use crate::output;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  srun -N1 --exclusive rankwise topo --save node.json
  rankwise topo --topology node.json")]
pub struct Args {
    #[command(flatten)]
    node: NodeFlags,

    /// Also save the topology to a file, which --topology can read
    #[arg(long, value_name = "FILE")]
    save: Option<PathBuf>,

    #[command(flatten)]
    json: JsonFlag,
}

#[derive(Serialize)]
struct Document<'a> {
    #[serde(flatten)]
    topology: &'a Topology,
    job: Job<'a>,
}

#[derive(Serialize)]
struct Job<'a> {
    cpus: &'a CpuSet,
    mems: &'a NodeSet,
    gpus: Vec<String>,
}

pub fn run(args: &Args) -> anyhow::Result<Exit> {
    let (topology, pool) = args.node.read(&LaunchContext::own()?)?;
    if let Some(file) = &args.save {
        rankwise_topology::save(&topology, file)?;
        if topology.allowed.cpus != topology.cpus()
            || topology.gpus.iter().any(|gpu| !gpu.accessible)
        {
            output::note(
                "note: this job has only part of the node, so plans from this file will use only \
                 that part. To save the whole node, run under srun --exclusive with all GPUs.",
            );
        }
    }
    if args.json.is_set() {
        let gpus = pool.gpus.iter().map(GpuRef::address).collect();
        let job = Job { cpus: &pool.cpus, mems: &topology.allowed.mems, gpus };
        output::print_json(&Document { topology: &topology, job })?;
    } else {
        output::print(&topology_tree(&topology, &pool.cpus, &pool.gpus))?;
    }
    Ok(Exit::Success)
}
