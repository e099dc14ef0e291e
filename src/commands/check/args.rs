//! The flags of `check`, and the request that they make.

use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use anyhow::anyhow;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use rankwise_benchmarks::StressFault;
use rankwise_jobs::{Memory, TimeLimit};
use rankwise_measure::WorkerConfig;
use rankwise_measure::check::{CheckRequest, Injection};
use rankwise_model::check::{CheckMode, Expectations, Stage, TestPlan};
use rankwise_model::env::Env;
use rankwise_model::hardware::{DeviceId, HostList};
use rankwise_process::call_within;
use rankwise_record::Location;
use rankwise_telemetry::Limits;
use strum::{VariantArray, VariantNames};

use super::{FILE_TIMEOUT, expectations};
use crate::exit::BadInput;
use crate::flags::JsonFlag;
use crate::textfile::Textfile;

/// The variable that stands for `--inject` where a job or a Prolog runs the check.
const INJECT_VARIABLE: &str = "RANKWISE_CHECK_INJECT";
const FULL_BURN: Duration = Duration::from_secs(60);
const QUICK_BURN: Duration = Duration::from_millis(500);
const DEVICE_TIMEOUT: Duration = Duration::from_secs(120);
/// Slurm kills a HealthCheckProgram after 60 s, and would then not learn of the hang.
const GUARD_TIME_LIMIT: Duration = Duration::from_secs(45);

#[derive(clap::Args)]
#[command(after_help = "Examples:
  rankwise check
  rankwise check --quick
  srun -N 16 --ntasks-per-node 1 --exclusive --gpus-per-node 8 --mpi=pmix rankwise check --time 10m
  rankwise check --save-expect good.toml
  rankwise submit --each-node 'gpu[01-64]' -- rankwise check --expect good.toml")]
pub struct Args {
    /// Load nothing: read what the drivers and the kernel report, and print one line
    #[arg(long, conflicts_with_all = ["quick", "time", "stages", "skip", "storage", "memory", "inject", "save_expect"])]
    passive: bool,

    /// Add a short, verified load on all GPUs at once to --passive
    #[arg(long, conflicts_with_all = ["storage", "save_expect"])]
    quick: bool,

    /// How long the GPUs run under full load [default: 1m, or half a second with --quick]
    #[arg(short, long)]
    time: Option<TimeLimit>,

    /// Run only these stages [default: all, or memory and burn with --quick]
    #[arg(long = "stage", visible_alias = "only", value_name = "STAGE", value_delimiter = ',', value_parser = stage_parser(), ignore_case = true)]
    stages: Vec<Stage>,

    /// Leave these stages out
    #[arg(long, value_name = "STAGE", value_delimiter = ',', value_parser = stage_parser(), ignore_case = true, hide_possible_values = true)]
    skip: Vec<Stage>,

    /// Test the storage under this directory, in a private folder that is then removed
    #[arg(long, visible_alias = "path", value_name = "DIR")]
    storage: Vec<PathBuf>,

    /// The devices to test: cuda:N, opencl:N or cpu [default: every GPU, and the CPU]
    #[arg(short, long = "device", value_name = "DEVICE", value_delimiter = ',')]
    devices: Vec<DeviceId>,

    /// Test at most this much of each device's memory, such as 32G [default: nearly all that is free]
    #[arg(long, value_name = "SIZE")]
    memory: Option<Memory>,

    /// A file with the counts, versions and minimum rates that every node must have
    #[arg(long, value_name = "FILE")]
    expect: Option<PathBuf>,

    /// Write a file for --expect, if every part has passed
    #[arg(long, value_name = "FILE")]
    pub save_expect: Option<PathBuf>,

    /// Count a device as hung if it does not respond for this long [default: 120]. With --passive or
    /// --quick, end the whole check within this time [default: 45]
    #[arg(long, value_name = "SECONDS", value_parser = clap::value_parser!(u64).range(1..=86_400))]
    timeout: Option<u64>,

    /// Inject a fault, to see it caught: flipped-bit, wrong-bit, nan, slow or hang
    #[arg(long, value_name = "FAULT[@DEVICE or @NODE]")]
    inject: Option<InjectedFault>,

    #[command(flatten)]
    pub json: JsonFlag,

    /// Have each node write its verdict and results to this file for Prometheus; %N is the node's name
    #[arg(long, value_name = "FILE.prom")]
    pub prometheus: Option<Textfile>,

    /// Record the run here, where all nodes can write [default: under ./rankwise-runs, and nowhere
    /// with --passive or --quick]
    #[arg(long, value_name = "DIR")]
    run_dir: Option<PathBuf>,

    /// Write no record. Under a launcher, each rank then reports on its own
    #[arg(long, conflicts_with = "run_dir")]
    no_record: bool,
}

fn stage_parser() -> impl TypedValueParser<Value = Stage> {
    PossibleValuesParser::new(<Stage as VariantNames>::VARIANTS).try_map(|name| name.parse())
}

#[derive(Clone)]
struct InjectedFault {
    injection: Injection,
    /// The nodes that get the fault. Without any, all nodes get it.
    nodes: Option<HostList>,
}

impl FromStr for InjectedFault {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> anyhow::Result<Self> {
        let (name, target) = text.split_once('@').map_or((text, None), |(a, b)| (a, Some(b)));
        let unknown = |_| anyhow!("the faults are {}", StressFault::VARIANTS.join(", "));
        let fault = name.parse().map_err(unknown)?;
        let (device, nodes) = match target {
            None => (None, None),
            Some(device) if device.contains(':') || device.eq_ignore_ascii_case("cpu") => {
                (Some(device.parse()?), None)
            }
            Some(nodes) => (None, Some(nodes.parse()?)),
        };
        Ok(Self { injection: Injection { fault, device }, nodes })
    }
}

impl Args {
    pub fn mode(&self) -> CheckMode {
        match (self.passive, self.quick) {
            (true, _) => CheckMode::Passive,
            (_, true) => CheckMode::Quick,
            _ => CheckMode::Full,
        }
    }

    fn burn_time(&self) -> Duration {
        let default = if self.quick { QUICK_BURN } else { FULL_BURN };
        self.time.map_or(default, TimeLimit::duration)
    }

    /// Returns the time within which a passive or a quick check ends.
    pub fn guard_time_limit(&self) -> Duration {
        let chosen_burn = self.time.map(TimeLimit::duration).unwrap_or_default();
        self.timeout.map_or(GUARD_TIME_LIMIT + chosen_burn, Duration::from_secs)
    }

    /// Returns the place of the record, if there is to be one. A guard runs too often to leave one
    /// unasked, except as a job's own command.
    pub fn location(&self) -> Option<Location> {
        match Location::of_measurement(self.run_dir.clone()) {
            _ if self.no_record => None,
            Location::Under(_) if self.mode() != CheckMode::Full => None,
            location => Some(location),
        }
    }

    pub fn request(&self, node_name: String, env: &Env) -> Result<CheckRequest, BadInput> {
        let mode = self.mode();
        let timeout = match mode {
            CheckMode::Full => self.timeout.map_or(DEVICE_TIMEOUT, Duration::from_secs),
            // A device that hangs can then still be named in time.
            CheckMode::Passive | CheckMode::Quick => self.guard_time_limit() * 2 / 3,
        };
        let stages = self.planned_stages()?;
        let burn_time =
            if stages.contains(&Stage::Burn) { self.burn_time() } else { Duration::ZERO };
        if mode == CheckMode::Quick && self.guard_time_limit() <= burn_time {
            let problem = "--timeout would end the check during its load, and fail the node. \
                           Make it longer than --time.";
            return Err(BadInput(problem.to_owned()));
        }
        Ok(CheckRequest {
            injection: self.injection(&node_name, env)?,
            node_name,
            plan: TestPlan { mode, stages, burn_seconds: burn_time.as_secs_f64() },
            named_stages: self.stages.clone(),
            devices: self.devices.clone(),
            memory: self.memory.and_then(Memory::bytes),
            storage: self.storage.clone(),
            expected: self.expectations()?,
            limits: Limits::from_env(env).map_err(BadInput)?,
            workers: WorkerConfig::new(timeout).blaming_only_crashes(),
        })
    }

    fn expectations(&self) -> Result<Expectations, BadInput> {
        let Some(file) = self.expect.clone() else { return Ok(Expectations::default()) };
        if self.mode() == CheckMode::Full {
            return expectations::read(&file);
        }
        let name = file.display().to_string();
        call_within(FILE_TIMEOUT, move || expectations::read(&file))
            .map_err(|error| BadInput(format!("{name}: {error}")))?
    }

    fn planned_stages(&self) -> Result<Vec<Stage>, BadInput> {
        use Stage::{Burn, Memory, Network, Storage};
        let refuse = |message: &str| Err(BadInput(message.to_owned()));
        if self.quick && self.stages.iter().any(|stage| [Network, Storage].contains(stage)) {
            return refuse("--quick cannot test the network or the storage. Leave --quick out.");
        }
        if self.stages.contains(&Storage) && self.storage.is_empty() {
            return refuse("the storage stage needs a directory. Add --storage DIR.");
        }
        let is_chosen = |stage: &Stage| match self.mode() {
            CheckMode::Passive => false,
            _ if *stage == Storage => !self.storage.is_empty(),
            _ if !self.stages.is_empty() => self.stages.contains(stage),
            CheckMode::Quick => [Memory, Burn].contains(stage),
            CheckMode::Full => true,
        };
        let all = <Stage as VariantArray>::VARIANTS.iter().copied();
        let stages = Vec::from_iter(all.filter(|it| is_chosen(it) && !self.skip.contains(it)));
        if stages.is_empty() && !self.passive {
            return refuse("--skip leaves no stage to run. To load nothing, use --passive.");
        }
        Ok(stages)
    }

    fn injection(&self, node_name: &str, env: &Env) -> Result<Option<Injection>, BadInput> {
        let from_env = env.get(INJECT_VARIABLE).filter(|text| !text.is_empty()).map(str::parse);
        let from_env = from_env
            .transpose()
            .map_err(|error| BadInput(format!("{INJECT_VARIABLE}: {error}")))?;
        let is_for_this_node = |fault: &InjectedFault| {
            fault.nodes.as_ref().is_none_or(|nodes| nodes.0.iter().any(|node| node == node_name))
        };
        Ok(self.inject.clone().or(from_env).filter(is_for_this_node).map(|it| it.injection))
    }
}
