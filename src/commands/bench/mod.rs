//! `rankwise bench`: measures devices and prints one table.

mod args;
mod devices;
mod list;

use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::Duration;

pub use args::Args;
use args::Format;
use devices::Choice;
use indicatif::{ProgressBar, ProgressStyle};
use itertools::Itertools;
use rankwise_analysis::{TaskData, slow_ranks};
use rankwise_benchmarks::Benchmark;
use rankwise_formats::{shoc_table, shoc_table_of_ranks};
use rankwise_linux::memory_policy;
use rankwise_measure::{BenchRequest, Peers, Progress, Workers};
use rankwise_model::binding::MemoryMode;
use rankwise_model::finding::{Code, Finding, Severity};
use rankwise_model::hardware::{DeviceId, DeviceInfo};
use rankwise_model::run::{Entry, Run};
use rankwise_placement::{DetectedLauncher, LaunchContext, RankIdentity, RankOverrides};
use rankwise_process::stop::StopSignals;
use rankwise_record::{ATTEMPT_VARIABLE, Location, RecordedRun, Recorder};
use rankwise_report::{bench_json, bench_ranks_table, bench_table, device_list};

use crate::exit::{BadInput, Exit};
use crate::output;

pub fn run(args: &Args) -> anyhow::Result<Exit> {
    if args.list {
        return list::run(args.format() == Format::Json);
    }
    let benchmarks: Vec<_> =
        args.benchmarks.iter().copied().unique_by(|benchmark| benchmark.name).collect();
    for (flag, file, name) in [
        ("input", &args.input, "transpose"),
        ("matrix", &args.matrix, "spmv"),
        ("graph", &args.graph, "bfs"),
    ] {
        let is_it = |benchmark: &Benchmark| benchmark.name == name;
        let runs = args.all
            || benchmarks.iter().copied().any(is_it)
            || benchmarks.is_empty() && Benchmark::DEFAULT.iter().any(is_it);
        if file.is_some() && !runs {
            return Err(BadInput(format!(
                "--{flag} is for the {name} benchmark, which was not named"
            ))
            .into());
        }
    }
    if !args.stencil.expected_matrix_files.is_empty() {
        output::note("note: stencil2d's check needs no expected matrix, so none is read or saved");
    }
    let context = LaunchContext::own()?;
    let launch = RankIdentity::detect(&context, RankOverrides::default())?;
    let peers = Peers::of(&launch, &context.env);
    if peers.is_some() && wants_binding(args, &launch, &context) {
        return start_again_bound();
    }
    let size = peers.as_ref().filter(|_| !args.no_mpi).map_or(Some(1), Peers::size);
    if let Some((mesh, size)) =
        args.stencil.msize.zip(size).filter(|(mesh, size)| mesh.cells() != *size as usize)
    {
        return Err(BadInput(format!(
            "--msize {mesh} is for {} ranks, and there are {size}",
            mesh.cells()
        ))
        .into());
    }
    let signals = StopSignals::take_over()?;
    let workers = Workers::with_this_environment();
    let choice = devices::choose(&args.devices, peers.as_ref().map(|peers| peers.local_rank));
    let peers = peers.filter(|_| !args.no_mpi);
    if let (Err(error), Some(peers)) = (&choice, &peers) {
        output::note(format_args!(
            "error: {} rank {}: {error}",
            rankwise_linux::host_name(),
            peers.rank()
        ));
        peers.end_all(2);
        return Ok(Exit::BadInput);
    }
    let Choice { devices, cuda_gpus, mut findings } = choice?;
    if args.all && devices.iter().all(|device| device.id == DeviceId::Cpu) {
        let left_out = Benchmark::listed().filter(|benchmark| !benchmark.runs_on(DeviceId::Cpu));
        let message =
            format!("{} need CUDA or OpenCL", left_out.map(|benchmark| benchmark.name).join(", "));
        let advice = "They are left out; rankwise bench --list shows the devices.";
        findings.push(Finding::new(
            Severity::Info,
            Code::Unsupported,
            DeviceId::Cpu.to_string(),
            message,
            advice,
        ));
    }
    let request = BenchRequest {
        devices,
        benchmarks,
        all: args.all,
        settings: args.settings(),
        timeout: Duration::from_secs(args.timeout),
        workers,
        peers,
        cuda_gpus,
    };

    let is_first = request.peers.as_ref().is_none_or(|peers| peers.rank() == 0);
    let location = Location::of_measurement(args.run_dir.clone());
    // Where each rank has a place in the record anyway, one that fails can say why.
    let location =
        Some(location).filter(|location| is_first || matches!(location, Location::Attempt(_)));
    let RecordedRun { mut run, directory } = measure(&request, location, findings, signals)?;
    if !is_first {
        return Ok(Exit::of_run(&run));
    }
    let slow = slow_ranks(&TaskData::of_benchmarks(&run));
    slow.iter().for_each(output::note);
    run.findings.extend(slow);
    let has_ranks = run.results.iter().any(|result| result.rank.or(result.ranks).is_some());
    match args.format() {
        Format::Json => output::print_json(&bench_json(&run, directory.as_deref()))?,
        _ if run.results.is_empty() => {}
        Format::Shoc => {
            // SHOC's MPI programs print so even with one rank.
            let is_of_mpi = has_ranks
                || ![DetectedLauncher::None, DetectedLauncher::Slurm].contains(&launch.launcher);
            output::print(&in_shocs_words(&run, &request.devices, is_of_mpi))?;
        }
        Format::Table if has_ranks => output::print(&bench_ranks_table(&run))?,
        Format::Table => {
            let table = bench_table(&run.results, args.all_methods);
            output::print(&format!("{}\n{table}", device_list(&request.devices)))?;
        }
    }
    if run.ending.is_some_and(|ending| ending.signal.is_some()) {
        output::note(format_args!("Interrupted; results kept: {}", run.results.len()));
    }
    if let Some(directory) = directory {
        output::note(format_args!("Recorded in {}", directory.display()));
    }
    Ok(Exit::of_run(&run))
}

fn in_shocs_words(run: &Run, devices: &[DeviceInfo], is_of_mpi: bool) -> String {
    let of_device = |device: &DeviceInfo| {
        let index =
            if let DeviceId::Cuda(index) | DeviceId::OpenCl(index) = device.id { index } else { 0 };
        let table = if is_of_mpi && devices.len() == 1 {
            shoc_table_of_ranks(&run.results)
        } else {
            shoc_table(run.results.iter().filter(|result| result.device == device.id))
        };
        format!("Chose device: name='{}' index={index}\n{table}", device.name)
    };
    devices.iter().map(of_device).join("\n")
}

/// Ranks that nobody has placed would each start a thread on every core. A job places its own, and
/// GPUs that are named by number must keep their numbers.
fn wants_binding(
    args: &Args,
    launch: &RankIdentity,
    LaunchContext { env: variables, .. }: &LaunchContext,
) -> bool {
    let names_gpus = args.devices.iter().any(|name| name.parse() != Ok(DeviceId::Cpu));
    let is_placed = launch.is_bound(variables) || memory_policy::own().mode != MemoryMode::Default;
    !(args.no_bind || names_gpus || is_placed || variables.has(ATTEMPT_VARIABLE))
}

/// With all GPUs visible, as `peer` and NCCL need them.
fn start_again_bound() -> anyhow::Result<Exit> {
    let rankwise = std::env::current_exe()?;
    let mut bind = Command::new(&rankwise);
    bind.args(["bind", "--gpus-visible=all", "--"])
        .arg(&rankwise)
        .args(std::env::args_os().skip(1));
    Err(bind.exec().into())
}

fn measure(
    request: &BenchRequest,
    location: Option<Location>,
    findings: Vec<Finding>,
    signals: StopSignals,
) -> anyhow::Result<RecordedRun> {
    let stop = signals.defer();
    // It draws only on a terminal.
    let bar = ProgressBar::new(1).with_style(
        ProgressStyle::with_template("{elapsed:>3} [{bar:24}] {wide_msg}")?.progress_chars("=> "),
    );
    let on_finding = |finding: &Finding| bar.suspend(|| output::note(finding));
    let mut recorder = match location {
        Some(location) => {
            Recorder::begin(&location, rankwise_process::own_argv(), None, &on_finding)
        }
        None => Recorder::unrecorded(&on_finding),
    };
    findings.into_iter().for_each(|finding| recorder.add(Entry::Finding(finding)));

    let outcome = rankwise_measure::bench(
        request,
        recorder,
        &stop,
        &|Progress { done, total, device, working_on }| {
            bar.set_length(total as u64);
            bar.set_position(done as u64);
            bar.set_message(format!("{device} {working_on}"));
        },
    );
    bar.finish_and_clear();
    Ok(outcome)
}
