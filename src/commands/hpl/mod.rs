//! `rankwise hpl`: runs one rank of HPL in place of NVIDIA's `hpl.sh`.

mod dat;

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};

use rankwise_formats::Dat;
use rankwise_linux::host_name;
use rankwise_measure::hpl::{Hpl, Machine, find_binary, gpu_memory, preflight};
use rankwise_measure::{Peers, host_memory};
use rankwise_model::finding::Finding;
use rankwise_model::run::Entry;
use rankwise_placement::{LaunchContext, RankIdentity};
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

    /// Give the binary these words instead of the file's name
    #[arg(value_name = "WORDS", last = true)]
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

    /// Put CUDA's libraries for forward compatibility first
    #[arg(long)]
    cuda_compat: bool,

    /// Accepted as by hpl.sh; the clocks are left alone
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
    let launch = args.rank.launch(&context)?;
    run_rank(args, &context, &launch).or_else(|error| {
        // The others would wait for this rank in MPI_Init.
        let Some(peers) = Peers::of(&launch, &context.env) else { return Err(error) };
        output::note(format_args!("error: {} rank {}: {error:#}", host_name(), launch.rank));
        peers.end_all(2);
        Ok(Exit::of_error(&error))
    })
}

fn read_dat(path: &Path) -> Result<(Dat, Vec<u8>), BadInput> {
    let file = File::open(path).map_err(|error| {
        BadInput(format!("{}: {error}; rankwise hpl dat writes one", path.display()))
    })?;
    Dat::read(file).map_err(|error| BadInput(format!("{}: {error}", path.display())))
}

fn run_rank(args: &Args, context: &LaunchContext, launch: &RankIdentity) -> anyhow::Result<Exit> {
    let (variables, is_first) = (&context.env, launch.rank == 0);
    let binary = find_binary(args.exec_name.as_deref(), args.xhpl_ai).map_err(BadInput)?;
    let is_mixed =
        args.xhpl_ai || ["_ai", "mxp"].iter().any(|end| binary.to_string_lossy().ends_with(end));
    let input = args.dat.clone().or(args.arguments.is_empty().then(|| "HPL.dat".into()));
    // Only rank 0 must be able to read it.
    let dat = match &input {
        Some(path) if is_first => Some(read_dat(path)?),
        path => {
            path.as_deref().filter(|_| launch.is_node_leader()).and_then(|path| read_dat(path).ok())
        }
    };
    let (topology, bound) = bind_this_rank(&args.binding, context, launch, args.verbose)?;
    let mut findings = Vec::new();
    if let Some(((dat, _), path)) = dat.as_ref().zip(input.as_ref()) {
        let (own, ranks) = (&bound.binding.gpus, u64::from(launch.local_size.unwrap_or(1)));
        let gpus = (ranks * own.len() as u64).min(topology.gpus.len().max(own.len()) as u64);
        let node = Machine {
            nodes: 1,
            ranks,
            host_bytes: host_memory().ok(),
            gpus,
            gpu_bytes: gpu_memory(&topology, own),
        };
        let size = launch.size(variables).filter(|_| is_first).map(u64::from);
        findings = preflight(dat, size, &node, is_mixed)
            .map_err(|why| BadInput(format!("{}: {why}", path.display())))?;
    }
    let hpl = Hpl {
        binary,
        arguments: args.arguments.clone(),
        input: input.map(std::path::absolute).transpose()?,
        is_mixed,
        cuda_compat: args.cuda_compat,
        changes: bound.changes,
        location: Location::of_measurement(args.run_dir.clone()),
        command_line: rankwise_process::own_argv(),
    };
    if !is_first {
        return Ok(Exit::of_failed_start(
            hpl.binary.as_os_str(),
            hpl.silent_rank(launch, variables)?.exec(),
        ));
    }

    if args.clock.is_some() {
        output::note("note: --clock changes nothing, since rankwise leaves the GPUs' clocks alone");
    }
    let on_finding = |finding: &Finding| output::note(finding);
    let mut recorder = Recorder::begin(
        &hpl.location,
        rankwise_process::own_argv(),
        launch.unique_name(variables),
        &on_finding,
    );
    findings.into_iter().for_each(|finding| recorder.add(Entry::Finding(finding)));
    let echo: &mut dyn Write =
        if args.json.is_set() { &mut io::stderr() } else { &mut io::stdout() };
    let RecordedRun { run, directory } = hpl.first_rank(recorder, dat.as_ref(), variables, echo)?;
    let run_dir = directory.map(|directory| directory.display().to_string());
    if args.json.is_set() {
        output::print_json(
            &json!({"results": run.hpl, "findings": run.findings, "run_dir": run_dir}),
        )?;
    } else if !run.hpl.is_empty() {
        output::print(&format!("\n{}", hpl_table(&run.hpl)))?;
    }
    run_dir.inspect(|directory| output::note(format_args!("Recorded in {directory}")));
    Ok(run.ending.map_or(Exit::Failure, Exit::of_termination))
}
