//! `rankwise plan`: shows what `bind` would do for each rank of a node.

use std::collections::BTreeMap;

use clap::value_parser;
use itertools::{Either, Itertools};
use rankwise_model::finding::Finding;
use rankwise_model::hardware::{CpuSet, GpuRef};
use rankwise_placement::{LaunchContext, MAX_LOCAL_RANKS, Plan, Planner, hpl_flags, srun_flags};
use rankwise_report::plan_table;
use serde_json::{Value, json};

use crate::exit::{BadInput, Exit};
use crate::flags::{BindingFlags, FormatFlags, NodeFlags, OutputFormat};
use crate::output;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  rankwise plan --ranks 8
  rankwise plan --ranks 4 --topology node.xml --format srun")]
pub struct Args {
    /// The number of ranks on the node [default: one for each GPU]
    #[arg(short = 'n', long, value_name = "N", value_parser = value_parser!(u32).range(1..=MAX_LOCAL_RANKS.into()))]
    ranks: Option<u32>,

    #[command(flatten)]
    node: NodeFlags,

    /// Plan for a job with these CPUs, such as 0-15,32-47 [default: this job's CPUs]
    #[arg(long, value_name = "LIST")]
    cpus: Option<CpuSet>,

    #[command(flatten)]
    format: FormatFlags<Format>,

    #[command(flatten)]
    binding: BindingFlags,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Table,
    Json,
    /// Flags for srun
    Srun,
    /// Affinity lists for hpl.sh and rankwise bind
    Hpl,
}

impl OutputFormat for Format {
    const TABLE: Self = Self::Table;
    const JSON: Self = Self::Json;
}

pub fn run(args: &Args) -> anyhow::Result<Exit> {
    let request = args.binding.request()?;
    let mut context = LaunchContext::own()?;
    request.exports.apply_to(&mut context.env);
    let (topology, mut pool) = args.node.read(&context)?;
    if let Some(cpus) = &args.cpus {
        let all = topology.cpus();
        if cpus.is_empty() || !cpus.is_subset(&all) {
            let message =
                format!("--cpus '{cpus}': this node's CPUs are {all}. Choose among them.");
            return Err(BadInput(message).into());
        }
        pool = pool.with_cpus(cpus.clone());
    }
    let planner =
        Planner { topology: &topology, pool: &pool, request: &request, env: &context.env };
    let one_for_each_gpu = (pool.gpus.len() as u32).checked_div(request.gpus_per_rank.unwrap_or(1));
    let plan = planner.plan(args.ranks.or(one_for_each_gpu).unwrap_or(1).max(1))?;
    let findings = planner.findings(&plan);

    match args.format.get() {
        Format::Table => output::print(&plan_table(&plan.ranks)),
        Format::Json => output::print_json(&document(&planner, &plan, &findings)),
        Format::Srun => output::print(&(srun_flags(&plan, &pool) + "\n")),
        Format::Hpl => output::print(&(hpl_flags(&plan, &pool, &topology) + "\n")),
    }?;
    for finding in &findings {
        output::note(finding);
    }
    Ok(Exit::of_findings(&findings))
}

fn document(planner: &Planner, plan: &Plan, findings: &[Finding]) -> Value {
    let ranks = plan.ranks.iter().enumerate().map(|(rank, binding)| {
        let (env, unset): (BTreeMap<_, _>, Vec<_>) =
            planner.changes(plan, rank).0.into_iter().partition_map(|(name, value)| match value {
                Some(value) => Either::Left((name, value)),
                None => Either::Right(name),
            });
        json!({
            "local_rank": rank,
            "cpus": binding.cpus,
            "threads": binding.threads,
            "mems": binding.memory.nodes,
            "memory_policy": binding.memory.mode,
            "gpus": binding.gpus.iter().map(GpuRef::address).collect_vec(),
            "nics": binding.nics,
            "env": env,
            "unset": unset,
        })
    });
    json!({"ranks": ranks.collect_vec(), "findings": findings})
}
