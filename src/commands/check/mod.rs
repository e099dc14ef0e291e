//! `rankwise check`: pass, fail or not tested, for every GPU and node.

mod expectations;

use std::path::PathBuf;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};
use rankwise_analysis::Acceptance;
use rankwise_benchmarks::StressFault;
use rankwise_jobs::{Memory, TimeLimit};
use rankwise_measure::WorkerConfig;
use rankwise_measure::check::{self, CheckRequest, Collected, Collector, Injection};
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
    /// How long the GPUs run under full load; the other tests add about a minute
    #[arg(short, long, default_value = "1m")]
    time: TimeLimit,

    /// The devices to test: cuda:N, opencl:N or cpu [default: every GPU, and the CPU]
    #[arg(short, long = "device", value_name = "DEVICE", value_delimiter = ',')]
    devices: Vec<DeviceId>,

    /// Test at most this much of each device's memory, such as 32G [default: nearly all that is free]
    #[arg(long, value_name = "SIZE")]
    memory: Option<Memory>,

    /// A file with the counts and minimum rates that every node must have
    #[arg(long, value_name = "FILE")]
    expect: Option<PathBuf>,

    /// Write a file for --expect, if every part has passed
    #[arg(long, value_name = "FILE")]
    save_expect: Option<PathBuf>,

    /// Count a device as hung if it does not respond for this long
    #[arg(long, value_name = "SECONDS", default_value_t = 120, value_parser = clap::value_parser!(u64).range(1..=86_400))]
    timeout: u64,

    /// Inject a fault into one device or all, to see it caught: flipped-bit, wrong-bit, nan, slow or hang
    #[arg(long, value_name = "FAULT[@DEVICE]", value_parser = injection)]
    inject: Option<Injection>,

    #[command(flatten)]
    json: JsonFlag,

    /// Record the run here, where all nodes can write [default: under ./rankwise-runs]
    #[arg(long, value_name = "DIR")]
    run_dir: Option<PathBuf>,
}

fn injection(text: &str) -> anyhow::Result<Injection> {
    let (name, device) = match text.split_once('@') {
        Some((name, device)) => (name, Some(device.parse()?)),
        None => (text, None),
    };
    let unknown = |_| anyhow::anyhow!("the faults are {}", StressFault::VARIANTS.join(", "));
    Ok(Injection { fault: name.parse().map_err(unknown)?, device })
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
    let identity = RankIdentity::detect(&context, RankOverrides::default())?;
    let request = CheckRequest {
        devices: args.devices.clone(),
        burn_time: args.time.duration(),
        memory: args.memory.and_then(Memory::bytes),
        injection: args.inject,
        expected: args.expect.as_deref().map(expectations::read).transpose()?.unwrap_or_default(),
        limits: Limits::from_env(&context.env).map_err(BadInput)?,
        workers: WorkerConfig::new(Duration::from_secs(args.timeout)),
    };
    let stop = StopSignals::take_over()?.defer();
    let location = Location::of_measurement(args.run_dir.clone());
    // The spinner is drawn only on a terminal.
    let bar = ProgressBar::new_spinner()
        .with_style(ProgressStyle::with_template("{elapsed:>3} {wide_msg}")?);
    bar.enable_steady_tick(Duration::from_millis(500));
    let on_finding = |finding: &Finding| bar.suspend(|| output::note(finding));
    let collector = Collector::begin(
        &location,
        rankwise_process::own_argv(),
        &identity,
        &context.env,
        &on_finding,
    );
    let own = check::run(&request, &context, &identity, &stop, &|stage| bar.set_message(stage));
    bar.set_message("waiting for the other ranks");
    let collected = own.map(|own| collector.finish(own, request.workers.timeout, &stop));
    bar.finish_and_clear();
    // A launcher would end the other nodes' tests if this rank failed now.
    let Some(Collected { checks, directory }) = collected.map_err(BadInput)? else {
        return Ok(Exit::Success);
    };

    let acceptance = Acceptance::judge(checks);
    let findings = acceptance.findings();
    let passed = acceptance.is_passed() && stop.signal().is_none();
    let run_dir = directory.map(|directory| directory.display().to_string());
    for finding in &findings {
        output::note(finding);
    }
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
    if let Some(directory) = run_dir {
        output::note(format_args!("Recorded in {directory}"));
    }
    if let Some(signal) = stop.signal() {
        return Ok(Exit::Signal(signal));
    }
    if let Some(file) = &args.save_expect {
        expectations::write(file, &acceptance)?;
    }
    Ok(if passed { Exit::Success } else { Exit::Failure })
}
