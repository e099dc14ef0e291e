//! The `rankwise` command: it parses, calls the libraries and prints.

mod commands;
mod exit;
mod flags;
mod output;

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

use crate::commands::job;
use crate::exit::Exit;

/// Put every rank in the right place on a GPU cluster, prove it, watch it, and measure it.
#[derive(Parser)]
#[command(
    version,
    max_term_width = 100,
    after_help = "Examples:
  rankwise doctor
  rankwise bench --quick
  srun rankwise bind -- ./app"
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

// Deferred, so that a rank's start does not pay for other commands' flags.
#[derive(Subcommand)]
#[command(defer = true)]
enum Command {
    /// Show what rankwise finds on this machine, and how to get the rest
    Doctor(commands::doctor::Args),
    /// Show a node's cores, memory, GPUs and NICs, and what of it this job may use
    Topo(commands::topo::Args),
    /// Show how the ranks of one node would be bound
    Plan(Box<commands::plan::Args>),
    /// Bind this rank to its cores, memory, GPUs and NICs, then run a command
    Bind(Box<commands::bind::Args>),
    /// Show where ranks and their threads really run, and what is poor about it
    Where(commands::r#where::Args),
    /// Sample the GPUs and processes of a command, and say what went wrong
    Watch(Box<commands::watch::Args>),
    /// Write a commented job file to start from
    Init(job::init::Args),
    /// Run a job or a sweep here and now, bound, watched and recorded
    Run(Box<job::run::Args>),
    /// Hand a job or a sweep to Slurm or PBS
    Submit(Box<job::submit::Args>),
    /// Show how a job's tasks stand, wait for them, or print their logs
    Status(job::status::Args),
    /// Stop a job's tasks, and keep their output
    Cancel(job::cancel::Args),
    /// Run again those tasks of a job that did not succeed
    Resume(Box<job::resume::Args>),
    /// Open a shell on a GPU node, with the site's modules loaded
    Shell(Box<job::shell::Args>),
    /// Measure devices, check every result, and record the run
    Bench(Box<commands::bench::Args>),
    /// Run HPL bound, watched and checked; or write an HPL.dat that fits
    Hpl(Box<commands::hpl::Args>),
    /// Say pass, fail or not tested for every GPU and node
    Check(Box<commands::check::Args>),
    /// Show what runs measured, compare them, and say why something was slow
    Report(commands::report::Args),
    /// Print a shell's completions, or write the man pages
    Generate(commands::generate::Args),
    #[command(name = rankwise_doctor::PROBE_COMMAND, hide = true)]
    Probe { which: rankwise_doctor::Probe, scratch: Option<String> },
    #[command(name = rankwise_process::WORKER_COMMAND, hide = true)]
    Worker,
    #[command(name = rankwise_supervisor::SAMPLER_COMMAND, hide = true)]
    Sampler,
    #[command(name = rankwise_exec::TASK_COMMAND, hide = true)]
    Task(job::inner::Task),
    #[command(name = rankwise_exec::STAGING_AGENT_COMMAND, hide = true)]
    Keeper(job::inner::StagingAgent),
    #[command(name = rankwise_exec::ENVIRONMENT_COMMAND, hide = true)]
    Environment,
    #[command(name = rankwise_supervisor::rank::RANK_COMMAND, hide = true)]
    Rank(job::inner::Rank),
}

/// The command line, for the record.
fn arguments() -> Vec<String> {
    std::env::args_os().map(|word| word.to_string_lossy().into_owned()).collect()
}

fn main() -> ExitCode {
    let plain_bind = commands::bind::Args::without_flags().map(|args| Command::Bind(args.into()));
    let outcome = match plain_bind.unwrap_or_else(|| Cli::parse().command) {
        Command::Doctor(args) => commands::doctor::run(&args),
        Command::Probe { which, scratch } => {
            which.answer(scratch.as_deref()).map(|()| Exit::Success).map_err(Into::into)
        }
        Command::Generate(args) => commands::generate::run(&args, Cli::command()),
        Command::Topo(args) => commands::topo::run(&args),
        Command::Plan(args) => commands::plan::run(&args),
        Command::Bind(args) => commands::bind::run(&args),
        Command::Where(args) => commands::r#where::run(&args),
        Command::Watch(args) => commands::watch::run(&args),
        Command::Sampler => {
            rankwise_supervisor::sample().map(|()| Exit::Success).map_err(Into::into)
        }
        Command::Init(args) => job::init::run(&args),
        Command::Run(args) => job::run::run(&args),
        Command::Submit(args) => job::submit::run(&args),
        Command::Status(args) => job::status::run(&args),
        Command::Cancel(args) => job::cancel::run(&args),
        Command::Resume(args) => job::resume::run(&args),
        Command::Shell(args) => job::shell::run(&args),
        Command::Rank(args) => job::inner::rank(&args),
        Command::Task(args) => job::inner::task(&args),
        Command::Keeper(args) => job::inner::keeper(&args),
        Command::Environment => {
            rankwise_exec::tell_environment().map(|()| Exit::Success).map_err(Into::into)
        }
        Command::Bench(args) => commands::bench::run(&args),
        Command::Hpl(args) => commands::hpl::run(&args),
        Command::Check(args) => commands::check::run(&args),
        Command::Report(args) => commands::report::run(&args),
        Command::Worker => rankwise_measure::serve().map(|()| Exit::Success).map_err(Into::into),
    };
    outcome
        .unwrap_or_else(|error| {
            output::note(format_args!("error: {error:#}"));
            Exit::of_error(&error)
        })
        .into()
}
