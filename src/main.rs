//! The `rankwise` command: it parses, calls the libraries and prints.

mod commands;
mod exit;
mod flags;
mod help;
mod output;
mod textfile;
mod turn;

use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use rankwise_analysis::{Masker, Secrets};
use rankwise_exec::Shim;
use rankwise_process::{debug_log, own_argv, sentinel};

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
    /// Show where ranks and their threads really run, and what is poorly placed
    Where(commands::r#where::Args),
    /// Sample the GPUs and processes of a command, and say what went wrong
    Watch(Box<commands::watch::Args>),
    /// Write a job file to start from, or translate a batch script into one
    Init(job::init::Args),
    /// Find the mistakes in batch scripts, without running them
    Lint(commands::lint::Args),
    /// Run a job, a sweep or a batch script on this node or in this allocation
    Run(Box<job::run::Args>),
    /// Submit a job or a sweep to Slurm or PBS, or a batch script to Slurm
    Submit(Box<job::submit::Args>),
    /// Show the runs of this project, with their states, best results and costs
    List(commands::list::Args),
    /// Delete runs that have ended, to free space
    Clean(commands::clean::Args),
    /// Show the state of a job's tasks and why they failed, or wait for them
    Status(job::status::Args),
    /// Print or follow what a job's tasks have printed
    Logs(job::logs::Args),
    /// Follow a run's tasks, ranks and GPUs live, or this node's GPUs
    Top(commands::top::Args),
    /// Show at which line each rank of a job or of a watched command is
    Stacks(commands::stacks::Args),
    /// Stop a job's tasks, and keep their output
    Cancel(job::cancel::Args),
    /// Run a job's unsuccessful tasks again
    Resume(Box<job::resume::Args>),
    /// Open a shell on a GPU node, with the site's modules loaded
    Shell(Box<job::shell::Args>),
    /// Measure devices, check every result, and record the run
    Bench(Box<commands::bench::Args>),
    /// Run HPL and check its results, or write an HPL.dat that fits
    Hpl(Box<commands::hpl::Args>),
    /// Run a health check on every GPU and node
    Check(Box<commands::check::Args>),
    /// Show what runs measured, compare them, and say why something was slow
    Report(commands::report::Args),
    /// Print a shell's completions, or write the man pages
    Generate(commands::generate::Args),
    #[command(name = rankwise_doctor::PROBE_COMMAND, hide = true)]
    Probe { which: rankwise_doctor::Probe, site_file: Option<std::path::PathBuf> },
    #[command(name = rankwise_process::WORKER_COMMAND, hide = true)]
    Worker,
    #[command(name = rankwise_measure::check::GUARD_COMMAND, hide = true)]
    CheckGuard,
    #[command(name = rankwise_measure::check::LISTING_COMMAND, hide = true)]
    CheckListing,
    #[command(name = rankwise_measure::check::NETWORK_COMMAND, hide = true)]
    CheckNetwork,
    #[command(name = rankwise_supervisor::SAMPLER_COMMAND, hide = true)]
    Sampler,
    #[command(name = rankwise_telemetry::HOST_HELPER_COMMAND, hide = true)]
    HostHelper,
    #[command(name = rankwise_top::GPU_HELPER_COMMAND, hide = true)]
    GpuHelper,
    #[command(name = rankwise_exec::TASK_COMMAND, hide = true)]
    Task(job::hidden::TaskArgs),
    #[command(name = rankwise_exec::SCRIPT_COMMAND, hide = true)]
    Script(job::hidden::ScriptArgs),
    #[command(name = rankwise_exec::STEP_TASK_COMMAND, hide = true)]
    StepTask(job::hidden::StepTaskArgs),
    #[command(name = rankwise_exec::OBSERVER_COMMAND, hide = true)]
    Observer { spec: String, task_pid: Option<u32> },
    #[command(name = rankwise_exec::STAGING_AGENT_COMMAND, hide = true)]
    StagingAgent(job::hidden::StagingAgentArgs),
    #[command(name = rankwise_exec::PREFLIGHT_COMMAND, hide = true)]
    PreflightAgent { options: Vec<String> },
    #[command(name = rankwise_exec::SHELL_COMMAND, hide = true)]
    EnterAllocation { argv: Vec<String> },
    #[command(name = rankwise_jobs::environment::ENVIRONMENT_COMMAND, hide = true)]
    Environment,
    #[command(name = rankwise_supervisor::spec::RANK_COMMAND, hide = true)]
    Supervisor(commands::supervise::Args),
    #[command(name = sentinel::SENTINEL_COMMAND, hide = true)]
    Sentinel,
}

fn main() -> ExitCode {
    if let Some(shim) = Shim::of_this_process() {
        return Exit::of_termination(shim.run()).into();
    }
    start_debug_log();
    let exit = run(parse_command_line()).unwrap_or_else(|error| {
        let message = format!("error: {error:#}\n");
        log::debug!("{message}");
        output::error_once(&message);
        Exit::of_error(&error)
    });
    log::debug!("exiting: {exit:?}");
    log::logger().flush();
    exit.into()
}

fn parse_command_line() -> Command {
    if let Some(args) = commands::bind::Args::without_flags() {
        return Command::Bind(args.into());
    }
    let mut argv = Vec::from_iter(std::env::args_os());
    job::script::set_script_arguments_apart(&mut argv, |start| Cli::try_parse_from(start).is_ok());
    let matches = help::with_grouped_commands(Cli::command()).try_get_matches_from(argv);
    match matches.and_then(|mut matches| Cli::from_arg_matches_mut(&mut matches)) {
        Ok(cli) => cli.command,
        Err(error) if error.use_stderr() => {
            rankwise_supervisor::print_once_per_node(&error.to_string(), || _ = error.print());
            std::process::exit(error.exit_code())
        }
        Err(help) => help.exit(),
    }
}

/// Turns the debug log on if it is asked for. It masks the secrets that the command line and the
/// environment name, wherever they appear.
fn start_debug_log() {
    let mask = || -> debug_log::Mask {
        let mut secrets = Secrets::default();
        secrets.learn(&own_argv());
        for (name, value) in rankwise_linux::process_env().pairs() {
            secrets.learn(&[format!("{name}={value}")]);
        }
        let masker = Masker::new(secrets);
        Box::new(move |line| masker.text(line))
    };
    if let Err(problem) = debug_log::start(mask) {
        output::note(format_args!("warning: {problem}"));
    }
}

fn run(command: Command) -> anyhow::Result<Exit> {
    let served = |result: std::io::Result<()>| Ok(result.map(|()| Exit::Success)?);
    match command {
        Command::Doctor(args) => commands::doctor::run(&args),
        Command::Probe { which, site_file } => served(which.answer(site_file.as_deref())),
        Command::Generate(args) => commands::generate::run(&args, Cli::command()),
        Command::Topo(args) => commands::topo::run(&args),
        Command::Plan(args) => commands::plan::run(&args),
        Command::Bind(args) => commands::bind::run(&args),
        Command::Where(args) => commands::r#where::run(&args),
        Command::Watch(args) => commands::watch::run(&args),
        Command::Sampler => served(rankwise_supervisor::serve_sampler()),
        Command::Init(args) => job::init::run(&args),
        Command::Lint(args) => commands::lint::run(&args),
        Command::Run(args) => job::run::run(&args),
        Command::Submit(args) => job::submit::run(&args),
        Command::List(args) => commands::list::run(&args),
        Command::Clean(args) => commands::clean::run(&args),
        Command::Status(args) => job::status::run(&args),
        Command::Logs(args) => job::logs::run(&args),
        Command::Top(args) => commands::top::run(&args),
        Command::GpuHelper => served(rankwise_top::serve_gpu_helper()),
        Command::HostHelper => served(rankwise_telemetry::serve_host_helper()),
        Command::Stacks(args) => commands::stacks::run(&args),
        Command::Cancel(args) => job::cancel::run(&args),
        Command::Resume(args) => job::resume::run(&args),
        Command::Shell(args) => job::shell::run(&args),
        Command::Supervisor(args) => commands::supervise::run(&args),
        Command::Sentinel => served(sentinel::serve()),
        Command::Task(args) => job::hidden::task(&args),
        Command::Script(args) => job::hidden::script(&args),
        Command::StepTask(args) => job::hidden::step_task(&args),
        Command::Observer { spec, task_pid: None } => served(rankwise_exec::run_observer(&spec)),
        Command::Observer { spec, task_pid: Some(pid) } => {
            served(rankwise_exec::observe_task(&spec, pid))
        }
        Command::StagingAgent(args) => job::hidden::staging_agent(&args),
        Command::PreflightAgent { options } => served(rankwise_exec::run_preflight_agent(&options)),
        Command::EnterAllocation { argv } => job::hidden::shell(&argv),
        Command::Environment => served(rankwise_jobs::environment::print_environment()),
        Command::Bench(args) => commands::bench::run(&args),
        Command::Hpl(args) => commands::hpl::run(&args),
        Command::Check(args) => commands::check::run(&args),
        Command::Report(args) => commands::report::run(&args),
        Command::CheckGuard => served(rankwise_measure::check::serve_guard()),
        Command::CheckListing => served(rankwise_measure::check::serve_listing()),
        Command::CheckNetwork => served(rankwise_measure::check::serve_network()),
        Command::Worker => served(rankwise_measure::serve()),
    }
}
