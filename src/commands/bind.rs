//! `rankwise bind`: binds this rank, then becomes the command.

use std::ffi::OsString;
use std::process::Command;

use rankwise_linux::{Sysroot, host_name};
use rankwise_model::finding::Severity;
use rankwise_model::hardware::Topology;
use rankwise_placement::{LaunchContext, RankIdentity, RankPlacement};
use rankwise_report::binding_line;

use crate::exit::Exit;
use crate::flags::{BindingFlags, RankFlags};
use crate::output;

#[derive(Default, clap::Args)]
#[command(after_help = "Examples:
  srun --gpus-per-node=4 --ntasks-per-node=4 rankwise bind -- ./app
  mpirun -n 8 rankwise bind --config dgx-a100 -- ./xhpl
  torchrun --nproc-per-node=8 --no-python rankwise bind -- python train.py")]
pub struct Args {
    /// The program and its arguments
    #[arg(value_name = "COMMAND", required = true, trailing_var_arg = true)]
    command: Vec<OsString>,

    /// Print each rank's binding on standard error
    #[arg(short, long)]
    verbose: bool,

    #[command(flatten)]
    binding: BindingFlags,

    #[command(flatten)]
    rank: RankFlags,
}

impl Args {
    /// Reads `bind -- COMMAND` without the parser, whose set-up would be a tenth of a rank's start.
    pub fn without_flags() -> Option<Self> {
        let mut argv = std::env::args_os().skip(1);
        let is_plain = argv.next()? == "bind" && argv.next()? == "--" && argv.len() > 0;
        is_plain.then(|| Self { command: argv.collect(), ..Self::default() })
    }
}

pub fn run(args: &Args) -> anyhow::Result<Exit> {
    let context = LaunchContext::own()?;
    let (_, bound) =
        bind_this_rank(&args.binding, &context, &args.rank.launch(&context)?, args.verbose)?;
    let mut command = Command::new(&args.command[0]);
    bound.changes.apply(&mut command);
    let error = rankwise_process::exec(command.args(&args.command[1..]));
    Ok(Exit::of_failed_start(&args.command[0], error))
}

/// Binds this process, and prints the findings about its binding.
pub fn bind_this_rank(
    flags: &BindingFlags,
    context: &LaunchContext,
    launch: &RankIdentity,
    verbose: bool,
) -> anyhow::Result<(Topology, RankPlacement)> {
    let topology = rankwise_topology::read(&Sysroot::from_environment())?;
    let bound = rankwise_placement::bind(&topology, context, launch, &flags.request()?)?;
    for finding in bound.findings.iter().filter(|f| verbose || f.severity > Severity::Info) {
        output::note(finding.clone().on_host(&host_name()));
    }
    if verbose {
        let or_unknown = |number: Option<u32>| number.map_or("?".to_owned(), |it| it.to_string());
        let local = or_unknown(launch.local_rank);
        let size = or_unknown(launch.local_size);
        let who = format!(
            "host={} launcher={} rank={} local={local}/{size}",
            host_name(),
            launch.launcher,
            launch.rank
        );
        output::note(format_args!("bind: {who} {}", binding_line(&bound.binding)));
    }
    Ok((topology, bound))
}
