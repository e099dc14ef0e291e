//! `rankwise check`: pass, fail or not tested, for every GPU and node.

mod expectations;

use std::path::PathBuf;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};
use rankwise_analysis::Acceptance;
use rankwise_benchmarks::StressFault;
use rankwise_jobs::{Memory, TimeLimit};
use rankwise_measure::Workers;
use rankwise_measure::check::{CheckRequest, Gathered, Gathering, check};
use rankwise_model::finding::Finding;
use rankwise_model::hardware::DeviceId;
use rankwise_placement::{LaunchContext, RankIdentity, RankOverrides};
use rankwise_process::stop::StopSignals;
use rankwise_record::Location;
use rankwise_telemetry::Limits;
use serde::Serialize;
use strum::VariantNames;

use crate::exit::{BadInput, Exit};
use crate::flags::JsonFlag;
use crate::output;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  rankwise check
  srun -N 16 --ntasks-per-node 1 --exclusive --gpus-per-node 8 rankwise check --time 10m
  rankwise check --save-expect good.toml
  rankwise submit --each-node 'gpu[01-64]' -- rankwise check --expect good.toml")]
pub struct Args {
    /// How long the GPUs burn; the other tests add about a minute
    #[arg(short, long, default_value = "1m")]
    time: TimeLimit,

    /// cuda:N, opencl:N or cpu, or a list [default: each GPU, and the CPU]
    #[arg(short, long = "device", value_name = "DEVICE", value_delimiter = ',')]
    devices: Vec<DeviceId>,

    /// Test at most this much of each device's memory, as 32G [default: nearly all that is free]
    #[arg(long, value_name = "SIZE")]
    memory: Option<Memory>,

    /// Counts and least rates that every node must have
    #[arg(long, value_name = "FILE")]
    expect: Option<PathBuf>,

    /// Write such a file, if all has passed
    #[arg(long, value_name = "FILE")]
    save_expect: Option<PathBuf>,

    /// A device that is silent for this long has hung
    #[arg(long, value_name = "SECONDS", default_value_t = 120, value_parser = clap::value_parser!(u64).range(1..=86_400))]
    timeout: u64,

    /// See a fault caught: flipped-bit, wrong-bit, nan, slow or hang, on one device or on all
    #[arg(long, value_name = "FAULT[@DEVICE]", value_parser = mishap)]
    inject: Option<(StressFault, Option<DeviceId>)>,

    #[command(flatten)]
    json: JsonFlag,

    /// Record the run here, where all nodes can write [default: under ./rankwise-runs]
    #[arg(long, value_name = "DIR")]
    run_dir: Option<PathBuf>,
}

fn mishap(text: &str) -> anyhow::Result<(StressFault, Option<DeviceId>)> {
    let (name, device) =
        text.split_once('@').map_or((text, None), |(name, device)| (name, Some(device)));
    let mishap = name
        .parse()
        .map_err(|_| anyhow::anyhow!("the faults are {}", StressFault::VARIANTS.join(", ")))?;
    Ok((mishap, device.map(str::parse).transpose()?))
}

#[derive(Serialize)]
struct Document<'a> {
    passed: bool,
    #[serde(flatten)]
    acceptance: &'a Acceptance,
    findings: &'a [Finding],
    run_dir: Option<String>,
}

pub fn run(args: &Args) -> anyhow::Result<Exit> {
    let context = LaunchContext::own()?;
    let launch = RankIdentity::detect(&context, RankOverrides::default())?;
    let request = CheckRequest {
        devices: args.devices.clone(),
        burn_time: args.time.duration(),
        memory: args.memory.and_then(Memory::bytes),
        timeout: Duration::from_secs(args.timeout),
        mishap: args.inject,
        expected: args.expect.as_deref().map(expectations::read).transpose()?.unwrap_or_default(),
        limits: Limits::from_env(&context.env).map_err(BadInput)?,
        workers: Workers::with_this_environment(),
    };
    let stop = StopSignals::take_over()?.defer();
    let location = Location::of_measurement(args.run_dir.clone());
    // It draws only on a terminal.
    let bar = ProgressBar::new_spinner()
        .with_style(ProgressStyle::with_template("{elapsed:>3} {wide_msg}")?);
    bar.enable_steady_tick(Duration::from_millis(500));
    let on_finding = |finding: &Finding| bar.suspend(|| output::note(finding));
    let gathering = Gathering::begin(
        &location,
        rankwise_process::own_argv(),
        &launch,
        &context.env,
        &on_finding,
    );
    let own = check(&request, &context, &launch, &stop, &|stage| bar.set_message(stage));
    bar.set_message("waiting for the other ranks");
    let gathered = own.map(|own| gathering.finish(own, request.timeout, &stop));
    bar.finish_and_clear();
    // A launcher would end the other nodes' tests if this rank failed now.
    let Some(Gathered { checkups, directory }) = gathered.map_err(BadInput)? else {
        return Ok(Exit::Success);
    };

    let acceptance = Acceptance::judge(checkups);
    let (findings, passed) =
        (acceptance.findings(), acceptance.is_passed() && stop.signal().is_none());
    let run_dir = directory.map(|directory| directory.display().to_string());
    findings.iter().for_each(output::note);
    if args.json.is_set() {
        output::print_json(&Document {
            passed,
            acceptance: &acceptance,
            findings: &findings,
            run_dir: run_dir.clone(),
        })?;
    } else {
        output::print(&rankwise_report::acceptance_text(&acceptance))?;
    }
    run_dir.inspect(|directory| output::note(format_args!("Recorded in {directory}")));
    if let Some(signal) = stop.signal() {
        return Ok(Exit::Signal(signal));
    }
    if let Some(file) = &args.save_expect {
        expectations::write(file, &acceptance)?;
    }
    Ok(if passed { Exit::Success } else { Exit::Failure })
}
