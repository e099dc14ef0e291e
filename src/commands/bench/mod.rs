//! `rankwise bench`: measures devices and prints one table.

mod args;
mod devices;
mod list;

use std::process::Command;
use std::time::Duration;

pub use args::Args;
use args::Format;
use devices::Choice;
use indicatif::{ProgressBar, ProgressStyle};
use itertools::Itertools;
use rankwise_analysis::{TaskData, slow_ranks};
use rankwise_benchmarks::{Benchmark, Scope};
use rankwise_formats::{shoc_table, shoc_table_of_ranks};
use rankwise_linux::{host_name, memory_policy};
use rankwise_measure::bench::{self, BenchRequest, Progress};
use rankwise_measure::{MpiRank, WorkerConfig};
use rankwise_model::binding::MemoryMode;
use rankwise_model::env::Env;
use rankwise_model::finding::{Code, Entity, Finding, Severity};
use rankwise_model::hardware::{DeviceId, DeviceInfo};
use rankwise_model::run::{Entry, Run};
use rankwise_placement::{DetectedLauncher, LaunchContext, RankIdentity, RankOverrides};
use rankwise_process::stop::StopSignals;
use rankwise_process::{exec, own_argv, own_program};
use rankwise_record::{ATTEMPT_VARIABLE, Location, RecordedRun, Recorder};
use rankwise_report::{bench_json, bench_ranks_table, bench_table, device_list};

use crate::exit::{BadInput, Exit};
use crate::output;

pub fn run(args: &Args) -> anyhow::Result<Exit> {
    if args.list {
        return list::run(args.format() == Format::Json);
    }
    check_input_files(args)?;
    if !args.stencil.expected_matrix_files.is_empty() {
        output::note(
            "note: stencil2d is checked without an expected matrix, so none is read or saved",
        );
    }
    let context = LaunchContext::own()?;
    let identity = RankIdentity::detect(&context, RankOverrides::default())?;
    let mpi = MpiRank::detect(&identity, &context.env);
    // In a job, every rank records its own failure.
    if let Some(mpi) = mpi.as_ref().filter(|_| !args.no_mpi && !context.env.has(ATTEMPT_VARIABLE))
        && let Err(finding) = mpi.check_launcher(&context.env)
    {
        // If another rank failed too, the launcher might end rank 0 before it has given the reason.
        if mpi.rank() > 0 {
            return Ok(Exit::Success);
        }
        output::note(finding);
        return Ok(Exit::Failure);
    }
    if mpi.is_some() && needs_binding(args, &identity, &context.env) {
        return Err(restart_bound().into());
    }
    let local_rank = mpi.as_ref().map(|mpi| mpi.local_rank);
    let mpi = if args.no_mpi { None } else { mpi };
    if let Some(mesh) = args.stencil.msize
        && let Some(size) = mpi.as_ref().map_or(Some(1), MpiRank::size)
        && mesh.cells() != size as usize
    {
        let needed = mesh.cells();
        let message =
            format!("--msize {mesh} needs exactly {needed} ranks, but this launch has {size}");
        return Err(BadInput(message).into());
    }
    let signals = StopSignals::take_over()?;
    let workers = WorkerConfig::new(Duration::from_secs(args.timeout));
    // The storage alone needs no GPU, so no driver is loaded.
    let needs_no_gpu = args.devices.is_empty()
        && !args.benchmarks.is_empty()
        && args.benchmarks.iter().all(|it| is_storage(it));
    let device_names = if needs_no_gpu { &[DeviceId::Cpu.to_string()][..] } else { &args.devices };
    let choice = devices::choose(device_names, local_rank);
    if let (Err(error), Some(mpi)) = (&choice, &mpi) {
        // The other ranks would wait for this one in MPI_Init.
        output::note(format_args!("error: {} rank {}: {error}", host_name(), mpi.rank()));
        mpi.abort_all(2);
        return Ok(Exit::BadInput);
    }
    let Choice { devices, cuda_gpus, mut findings } = choice?;
    if args.all && devices.iter().all(|device| device.id == DeviceId::Cpu) {
        findings.push(skipped_on_cpu());
    }
    let request = BenchRequest {
        devices,
        benchmarks: args.benchmarks.iter().copied().unique_by(|benchmark| benchmark.name).collect(),
        all: args.all,
        settings: args.settings(),
        workers,
        mpi,
        cuda_gpus,
    };
    let location = Location::of_measurement(args.run_dir.clone());
    let mut recorded = measure(&request, &location, findings, signals)?;
    if request.is_root() {
        for finding in slow_ranks(&TaskData::of_benchmarks(&recorded.run)) {
            output::note(&finding);
            recorded.run.findings.push(finding);
        }
        print_results(args, &recorded, &request.devices, identity.launcher)?;
    }
    Ok(Exit::of_run(&recorded.run))
}

/// Refuses an input file whose benchmark will not run, so that it is not silently ignored, and
/// the storage benchmark without its directory.
fn check_input_files(args: &Args) -> Result<(), BadInput> {
    for (flag, file, name) in [
        ("input", &args.input, "transpose"),
        ("matrix", &args.matrix, "spmv"),
        ("graph", &args.graph, "bfs"),
    ] {
        let will_run = match &args.benchmarks[..] {
            [] => args.all || Benchmark::DEFAULT.iter().any(|benchmark| benchmark.name == name),
            named => named.iter().any(|benchmark| benchmark.name == name),
        };
        if file.is_some() && !will_run {
            return Err(BadInput(format!(
                "--{flag} is only for the {name} benchmark, which you did not name. Run: rankwise bench {name} --{flag} FILE"
            )));
        }
    }
    if args.path.is_none() && args.benchmarks.iter().any(|it| is_storage(it)) {
        let message =
            "the storage benchmark needs a directory. Run: rankwise bench storage --path DIR";
        return Err(BadInput(message.to_owned()));
    }
    Ok(())
}

fn is_storage(benchmark: &Benchmark) -> bool {
    benchmark.scope == Scope::Storage
}

fn skipped_on_cpu() -> Finding {
    let skipped = Benchmark::listed().filter(|benchmark| !benchmark.runs_on(DeviceId::Cpu));
    let names = skipped.map(|benchmark| benchmark.name).join(", ");
    Finding::new(
        Severity::Info,
        Code::Unsupported,
        Entity::Device(DeviceId::Cpu),
        format!("{names} need a CUDA or OpenCL device, and are skipped"),
        "To see this node's devices, run: rankwise bench --list",
    )
}

/// Returns whether this rank should bind itself, since unbound ranks would each start a thread on
/// every core. A job binds its own ranks, and GPUs that are named must keep their numbers.
fn needs_binding(args: &Args, identity: &RankIdentity, env: &Env) -> bool {
    let names_gpus = args.devices.iter().any(|name| name.parse() != Ok(DeviceId::Cpu));
    let is_bound = identity.is_bound(env) || memory_policy::own().mode != MemoryMode::Default;
    !(args.no_bind || names_gpus || is_bound || env.has(ATTEMPT_VARIABLE))
}

/// Runs this command again under `rankwise bind`. All GPUs stay visible, as `peer` and NCCL need.
fn restart_bound() -> std::io::Error {
    let mut bind = Command::new(own_program());
    bind.args(["bind", "--gpus-visible=all", "--", own_program()]);
    exec(bind.args(std::env::args_os().skip(1)))
}

fn measure(
    request: &BenchRequest,
    location: &Location,
    findings: Vec<Finding>,
    signals: StopSignals,
) -> anyhow::Result<RecordedRun> {
    let stop = signals.defer();
    // The bar is drawn only on a terminal.
    let bar = ProgressBar::new(1).with_style(
        ProgressStyle::with_template("{elapsed:>3} [{bar:24}] {wide_msg}")?.progress_chars("=> "),
    );
    let on_finding = |finding: &Finding| bar.suspend(|| output::note(finding));
    // In a job, every rank has a file in the record, so a rank that fails can say why.
    let mut recorder = if request.is_root() || matches!(location, Location::Attempt(_)) {
        Recorder::begin(location, own_argv(), None, &on_finding)
    } else {
        Recorder::unrecorded(&on_finding)
    };
    for finding in findings {
        recorder.add(Entry::Finding(finding));
    }
    let on_progress = |Progress { done, total, device, activity }: Progress| {
        bar.set_length(total as u64);
        bar.set_position(done as u64);
        bar.set_message(format!("{device} {activity}"));
    };
    let recorded = bench::run(request, recorder, &stop, &on_progress);
    bar.finish_and_clear();
    Ok(recorded)
}

fn print_results(
    args: &Args,
    RecordedRun { run, directory }: &RecordedRun,
    devices: &[DeviceInfo],
    launcher: DetectedLauncher,
) -> anyhow::Result<()> {
    let has_ranks = run.results.iter().any(|result| result.rank.or(result.ranks).is_some());
    match args.format() {
        Format::Json => output::print_json(&bench_json(run, directory.as_deref()))?,
        _ if run.results.is_empty() => {}
        Format::Shoc => {
            // SHOC's MPI programs print their own kind of table even with one rank.
            let is_under_mpirun =
                ![DetectedLauncher::None, DetectedLauncher::Slurm].contains(&launcher);
            output::print(&shoc_tables(run, devices, has_ranks || is_under_mpirun))?;
        }
        Format::Table if has_ranks => output::print(&bench_ranks_table(run))?,
        Format::Table => {
            let table = bench_table(&run.results, args.all_methods);
            output::print(&format!("{}\n{table}", device_list(devices)))?;
        }
    }
    if run.termination.is_some_and(|ending| ending.signal.is_some()) {
        output::note(format_args!("The run was interrupted. Results kept: {}", run.results.len()));
    }
    if let Some(directory) = directory {
        output::note(format_args!("Recorded in {}", directory.display()));
    }
    Ok(())
}

fn shoc_tables(run: &Run, devices: &[DeviceInfo], is_mpi: bool) -> String {
    let table_of = |device: &DeviceInfo| {
        let index =
            if let DeviceId::Cuda(index) | DeviceId::OpenCl(index) = device.id { index } else { 0 };
        let table = if is_mpi && devices.len() == 1 {
            shoc_table_of_ranks(&run.results)
        } else {
            shoc_table(run.results.iter().filter(|result| result.device == device.id))
        };
        format!("Chose device: name='{}' index={index}\n{table}", device.name)
    };
    devices.iter().map(table_of).join("\n")
}
