//! `rankwise hpl`: runs one rank of HPL in place of NVIDIA's `hpl.sh`.

mod dat;

use std::ffi::OsString;
use std::io::{self, Write};
use std::path::PathBuf;

use dat::read_dat;
use rankwise_linux::host_name;
use rankwise_measure::hpl::{DatFile, Hpl, Machine, find_binary, gpu_memory, preflight};
use rankwise_measure::{MpiRank, host_memory};
use rankwise_model::finding::Finding;
use rankwise_model::run::Entry;
use rankwise_placement::{DetectedLauncher, LaunchContext, RankIdentity};
use rankwise_record::{Location, RecordedRun, Recorder};
use rankwise_report::hpl_table;
use serde_json::json;

use super::bind::bind_this_rank;
use crate::exit::{BadInput, Exit};
use crate::flags::{BindingFlags, JsonFlag, RankFlags};
use crate::output;

#[derive(clap::Args)]
#[command(args_conflicts_with_subcommands = true, disable_help_subcommand = true)]
#[command(after_help = "Examples:
  rankwise hpl dat && srun rankwise hpl
  mpirun -n 8 rankwise hpl --dat HPL.dat --config dgx-a100
  mpirun -n 4 rankwise hpl --exec-name hpcc
  srun rankwise hpl --exec-name xhpl_mxp -- --n 399360 --nb 1024 --nprow 2 --npcol 4")]
#[command(mut_arg("json", |flag| flag.help("Print the results as JSON, and HPL's own output on standard error")))]
pub struct Args {
    #[command(subcommand)]
    subcommand: Option<Subcommand>,

    /// Pass these arguments to the binary instead of the input's path
    #[arg(value_name = "ARGUMENTS", last = true)]
    arguments: Vec<OsString>,

    /// HPL's input [default: HPL.dat]
    #[arg(long, value_name = "FILE")]
    dat: Option<PathBuf>,

    /// The binary [default: xhpl, where NVIDIA's containers have it, here, or on the PATH]
    #[arg(long, value_name = "PROGRAM")]
    exec_name: Option<PathBuf>,

    /// Run HPL-AI's xhpl_ai
    #[arg(long)]
    xhpl_ai: bool,

    /// Put CUDA's forward-compatibility libraries first on the library path
    #[arg(long)]
    cuda_compat: bool,

    /// Accepted for compatibility with hpl.sh, and ignored
    #[arg(long, value_name = "MEMORY,CORE")]
    clock: Option<String>,

    /// Print each rank's binding on standard error
    #[arg(short, long)]
    verbose: bool,

    #[command(flatten)]
    json: JsonFlag,

    /// Record the run here [default: a new directory under ./rankwise-runs]
    #[arg(long, value_name = "DIR")]
    run_dir: Option<PathBuf>,

    #[command(flatten)]
    binding: BindingFlags,

    #[command(flatten)]
    rank: RankFlags,
}

#[derive(clap::Subcommand)]
enum Subcommand {
    /// Write an HPL.dat that fits the allocation, or check one
    Dat(dat::Args),
}

pub fn run(args: &Args) -> anyhow::Result<Exit> {
    if let Some(Subcommand::Dat(args)) = &args.subcommand {
        return dat::run(args);
    }
    let context = LaunchContext::own()?;
    let identity = args.rank.launch(&context)?;
    run_rank(args, &context, &identity).or_else(|error| {
        // The other ranks would wait for this rank in MPI_Init.
        let Some(mpi) = MpiRank::detect(&identity, &context.env) else { return Err(error) };
        output::note(format_args!("error: {} rank {}: {error:#}", host_name(), identity.rank));
        mpi.abort_all(2);
        Ok(Exit::of_error(&error))
    })
}

fn run_rank(args: &Args, context: &LaunchContext, identity: &RankIdentity) -> anyhow::Result<Exit> {
    let env = &context.env;
    let is_rank_zero = identity.rank == 0;
    let binary = find_binary(args.exec_name.as_deref(), args.xhpl_ai).map_err(BadInput)?;
    let is_mixed =
        args.xhpl_ai || ["_ai", "mxp"].iter().any(|end| binary.to_string_lossy().ends_with(end));
    let input = args.dat.clone().or(args.arguments.is_empty().then(|| "HPL.dat".into()));
    // Only rank 0 must be able to read the input. Other nodes check their memory if they can.
    let dat = match &input {
        Some(path) if is_rank_zero => Some(read_dat(path)?),
        Some(path) if identity.is_node_leader() => read_dat(path).ok(),
        _ => None,
    };
    let (topology, bound) = bind_this_rank(&args.binding, context, identity, args.verbose)?;
    let mut findings = Vec::new();
    if let (Some(DatFile { dat, .. }), Some(path)) = (&dat, &input) {
        let own_gpus = &bound.binding.gpus;
        let ranks_per_node = u64::from(identity.local_size.unwrap_or(1));
        let visible_gpus = topology.gpus.len().max(own_gpus.len()) as u64;
        let node = Machine {
            nodes: 1,
            ranks_per_node,
            gpus_per_node: (ranks_per_node * own_gpus.len() as u64).min(visible_gpus),
            host_bytes: host_memory().ok(),
            bytes_per_gpu: gpu_memory(&topology, own_gpus),
        };
        let size = if is_rank_zero { identity.size(env).map(u64::from) } else { None };
        findings = preflight(dat, size, &node, is_mixed)
            .map_err(|reason| BadInput(format!("{}: {reason}", path.display())))?;
    }
    let hpl = Hpl {
        binary,
        arguments: args.arguments.clone(),
        input: input.map(std::path::absolute).transpose()?,
        is_mixed,
        cuda_compat: args.cuda_compat,
        env_changes: bound.changes,
        location: Location::of_measurement(args.run_dir.clone()),
        argv: rankwise_process::own_argv(),
    };
    if !is_rank_zero {
        let error = rankwise_process::exec(&mut hpl.command_of_other_rank(identity, env)?);
        return Ok(Exit::of_failed_start(hpl.binary.as_os_str(), error));
    }

    if args.clock.is_some() {
        output::note("note: --clock changes nothing, since rankwise leaves the GPUs' clocks alone");
    }
    // If MPI_Init then aborts, srun may end this rank before it can explain that.
    if identity.launcher == DetectedLauncher::Slurm
        && MpiRank::detect(identity, env).is_some_and(|mpi| mpi.check_launcher(env).is_err())
    {
        output::note(
            "note: srun started the ranks without MPI support. If HPL fails in MPI_Init, run srun \
             with --mpi=pmix for Open MPI, or with --mpi=pmi2.",
        );
    }
    let on_finding = |finding: &Finding| output::note(finding);
    let mut recorder = Recorder::begin(
        &hpl.location,
        rankwise_process::own_argv(),
        identity.unique_name(env),
        &on_finding,
    );
    for finding in findings {
        recorder.add(Entry::Finding(finding));
    }
    let echo: &mut dyn Write =
        if args.json.is_set() { &mut io::stderr() } else { &mut io::stdout() };
    let RecordedRun { run, directory } = hpl.run_rank_zero(recorder, dat.as_ref(), env, echo)?;
    let run_dir = directory.map(|directory| directory.display().to_string());
    if args.json.is_set() {
        output::print_json(
            &json!({"results": run.hpl, "findings": run.findings, "run_dir": run_dir}),
        )?;
    } else if !run.hpl.is_empty() {
        output::print(&format!("\n{}", hpl_table(&run.hpl)))?;
    }
    if let Some(directory) = run_dir {
        output::note(format_args!("Recorded in {directory}"));
    }
    Ok(run.termination.map_or(Exit::Failure, Exit::of_termination))
}
