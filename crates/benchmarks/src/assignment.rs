//! Runs benchmarks on one device, and tells what happens.

use rankwise_compute::{Accelerator, Cpu};
use rankwise_model::bench::Measurement;
use rankwise_model::finding::Finding;
use rankwise_model::hardware::{DeviceId, DeviceInfo};
use rankwise_mpi::World;
use serde::{Deserialize, Serialize};

use crate::failure::Failure;
use crate::harness::Harness;
use crate::team::Team;
use crate::{Benchmark, Scope, Settings};

/// What happens while a device is measured.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Event {
    /// The next benchmark begins.
    Began,
    /// Still alive, and working on this.
    Working(String),
    /// The timed passes of the results that come next lie between these two.
    PassesBegin,
    PassesEnd,
    Result(Box<Measurement>),
    Finding(Finding),
    /// For other ranks, until the next event.
    Waiting,
    /// All ranks have ended the benchmark.
    Ended,
    /// The ranks cannot go on together, and are about to be ended.
    Fatal(Finding),
}

/// One device on one host, and what to do with it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Assignment {
    pub host: String,
    pub device: DeviceInfo,
    pub benchmarks: Vec<String>,
    pub settings: Settings,
}

impl Assignment {
    /// Runs the benchmarks in turn. Whatever goes wrong in one is a finding, and the rest still run.
    ///
    /// `join` gives the other ranks, if there are any. It is called once the device is open, since an
    /// MPI looks for GPUs as it starts. The GPU comes back still open, to be closed after the MPI,
    /// which may keep things on it until it ends.
    pub fn run<'w>(
        &self,
        join: impl FnOnce() -> Option<&'w World>,
        report: &dyn Fn(Event),
    ) -> Option<Accelerator> {
        if self.device.id == DeviceId::Cpu {
            let (cpu, world) = (Cpu::open(), join());
            let cpu = self.opened(cpu, world, report)?;
            self.run_on(&cpu, world, report, |benchmark| benchmark.on_cpu);
            return None;
        }
        let (device, world) = (Accelerator::open(self.device.clone()), join());
        let device = self.opened(device, world, report)?;
        self.run_on(&device, world, report, |benchmark| Some(benchmark.on_accelerator));
        Some(device)
    }

    fn opened<D>(
        &self,
        device: rankwise_compute::Result<D>,
        world: Option<&World>,
        report: &dyn Fn(Event),
    ) -> Option<D> {
        match (device.map_err(|error| Failure::from(error).finding(self.device.id, "")), world) {
            (Ok(device), _) => return Some(device),
            (Err(finding), None) => report(Event::Finding(finding)),
            (Err(finding), Some(world)) => {
                report(Event::Fatal(finding));
                world.abort();
            }
        }
        None
    }

    fn run_on<D: rankwise_compute::Device>(
        &self,
        device: &D,
        world: Option<&World>,
        report: &dyn Fn(Event),
        driver: impl Fn(&Benchmark) -> Option<fn(&Harness<D>)>,
    ) {
        let team = world.map(|world| Team::gather(world, &self.host, device));
        // Ranks with unlike devices would choose unlike lists.
        let first = |world: &World| world.allgather(&self.benchmarks).swap_remove(0);
        for name in &world.map_or(self.benchmarks.clone(), first) {
            report(Event::Began);
            let benchmark = Benchmark::named(name);
            let is_joint = benchmark.is_some_and(|benchmark| {
                matches!(benchmark.scope, Scope::Divisible | Scope::BetweenRanks)
            });
            let alone = Harness::alone(device, &self.settings, &self.host, name, report);
            let harness = Harness { team: team.as_ref(), is_joint, ..alone };
            match benchmark.and_then(&driver) {
                Some(run) => run(&harness),
                None => alone.attempt("", |_| {
                    Err(Failure::unsupported("there is no such thing to measure on this device"))
                }),
            }
            if let Some(team) = &team {
                report(Event::Waiting);
                team.see_off();
                report(Event::Ended);
            }
        }
    }
}
