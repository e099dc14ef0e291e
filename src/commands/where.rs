//! `rankwise where`: shows where ranks really run, and judges it.

use std::time::Duration;

use anyhow::Context;
use clap::value_parser;
use itertools::Itertools;
use rankwise_formats::hello_jobstep_lines;
use rankwise_linux::{Sysroot, host_name};
use rankwise_model::binding::ObservedBinding;
use rankwise_model::hardware::{GpuRef, Topology};
use rankwise_placement::LaunchContext;
use rankwise_placement::observe::{self, RankObservation};
use rankwise_report::where_table;
use serde_json::{Value, json};

use crate::exit::Exit;
use crate::flags::{FormatFlags, OutputFormat, RankFlags};
use crate::output;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  srun -n 8 rankwise where
  srun -n 8 rankwise bind -- rankwise where
  ssh NODE rankwise where --running")]
pub struct Args {
    /// Show your ranks that are already running on this node
    #[arg(long)]
    running: bool,

    #[command(flatten)]
    format: FormatFlags<Format>,

    /// How long to wait for the node's other ranks
    #[arg(long, value_name = "SECONDS", default_value_t = 10, value_parser = value_parser!(u64).range(1..=86_400))]
    timeout: u64,

    #[command(flatten)]
    rank: RankFlags,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Table,
    /// One line of JSON for each node
    Json,
    /// The output format of OLCF's hello_jobstep
    HelloJobstep,
}

impl OutputFormat for Format {
    const TABLE: Self = Self::Table;
    const JSON: Self = Self::Json;
}

pub fn run(args: &Args) -> anyhow::Result<Exit> {
    let root = Sysroot::from_environment();
    let topology = rankwise_topology::read(&root)?;
    let launches = if args.running {
        observe::running_ranks(&topology, &rankwise_telemetry::gpu_uses(&topology.gpus))
    } else {
        match observe_and_gather(args, &topology, &root)? {
            Some(ranks) => vec![ranks],
            None => return Ok(Exit::Success),
        }
    };
    let findings = launches.iter().flat_map(|ranks| observe::judge(&topology, ranks));
    let findings = findings.map(|finding| finding.on_host(&host_name())).collect_vec();
    let each_launch =
        launches.iter().map(|ranks| ranks.iter().map(|rank| &rank.observed).collect_vec());

    output::print(&match args.format.get() {
        Format::Table => each_launch.map(|ranks| where_table(&ranks, args.running)).join("\n"),
        Format::HelloJobstep => {
            each_launch.map(|ranks| hello_jobstep_lines(&ranks, &topology)).collect()
        }
        Format::Json => {
            let ranks = launches.iter().flatten().map(rank_json).collect_vec();
            json!({"ranks": ranks, "findings": findings}).to_string() + "\n"
        }
    })?;
    for finding in &findings {
        output::note(finding);
    }
    if launches.is_empty() {
        output::note(format_args!(
            "No ranks of yours are running on {}. Run this on one of your job's nodes.",
            host_name()
        ));
    }
    Ok(Exit::of_findings(&findings))
}

/// Returns the observations of all of the node's ranks to the one rank that prints them.
fn observe_and_gather(
    args: &Args,
    topology: &Topology,
    root: &Sysroot,
) -> anyhow::Result<Option<Vec<RankObservation>>> {
    let context = LaunchContext::own()?;
    let identity = args.rank.launch(&context)?;
    let runtime =
        |vendor| if root.is_this_machine() { rankwise_compute::runtime_gpus(vendor) } else { None };
    let own = observe::this_rank(topology, &context, &identity, runtime)?;
    observe::gather(own, Duration::from_secs(args.timeout))
        .context("cannot connect to the other ranks of this node")
}

fn rank_json(RankObservation { observed, launch_id, .. }: &RankObservation) -> Value {
    let ObservedBinding { binding, .. } = observed;
    let addresses = |gpus: &[GpuRef]| gpus.iter().map(GpuRef::address).collect_vec();
    json!({
        "rank": observed.rank,
        "local_rank": observed.local_rank,
        "launch": launch_id,
        "host": observed.host,
        "pid": observed.pid,
        "program": observed.program,
        "cpus": binding.cpus,
        "threads": observed.threads,
        "mems": binding.memory.nodes,
        "memory_policy": binding.memory.mode,
        "gpus": addresses(&binding.gpus),
        "visible_gpus": observed.visible_gpus,
        "gpus_from_runtime": observed.gpus_from_runtime,
        "nics": binding.nics,
    })
}
