//! Runs benchmarks on one device, and reports what happens.

use rankwise_compute::{Accelerator, Cpu};
use rankwise_model::hardware::{DeviceId, DeviceInfo};
use rankwise_mpi::World;
use serde::{Deserialize, Serialize};

use crate::failure::Failure;
use crate::harness::Harness;
use crate::team::Team;
use crate::{Benchmark, Event, Scope, Settings};

/// The benchmarks to run on one device of one host.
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
    /// `join` starts MPI if there are other ranks. It is called after the device is open, because MPI
    /// looks for GPUs as it starts. The GPU is returned still open: MPI may keep buffers on it, so the
    /// caller closes it after MPI is finalized.
    pub fn run<'w>(
        &self,
        join: impl FnOnce() -> Option<&'w World>,
        report: &dyn Fn(Event),
    ) -> Option<Accelerator> {
        if self.device.id == DeviceId::Cpu {
            let cpu = Cpu::open();
            let world = join();
            let cpu = self.opened_or_report(cpu, world, report)?;
            self.run_on(&cpu, world, report, |benchmark| benchmark.on_cpu);
            return None;
        }
        let device = Accelerator::open(self.device.clone());
        let world = join();
        let device = self.opened_or_report(device, world, report)?;
        self.run_on(&device, world, report, |benchmark| Some(benchmark.on_accelerator));
        Some(device)
    }

    /// Returns the device, or reports why it did not open. The other ranks cannot go on without it.
    fn opened_or_report<D>(
        &self,
        device: rankwise_compute::Result<D>,
        world: Option<&World>,
        report: &dyn Fn(Event),
    ) -> Option<D> {
        let finding = match device {
            Ok(device) => return Some(device),
            Err(error) => Failure::from(error).finding(self.device.id, "", ""),
        };
        if let Some(world) = world {
            report(Event::Fatal(finding));
            world.abort();
        } else {
            report(Event::Finding(finding));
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
        let team = world.map(|world| Team::new(world, &self.host, device));
        // Ranks with different devices would choose different benchmarks, so rank 0 decides.
        let names = match world {
            Some(world) => world.allgather(&self.benchmarks).swap_remove(0),
            None => self.benchmarks.clone(),
        };
        for name in &names {
            report(Event::Began);
            let benchmark = Benchmark::named(name);
            let is_collective = benchmark.is_some_and(|benchmark| {
                matches!(benchmark.scope, Scope::Divisible | Scope::BetweenRanks)
            });
            let runs_on_cpu = benchmark.is_some_and(|benchmark| benchmark.on_cpu.is_some());
            let alone = Harness::without_team(device, &self.settings, &self.host, name, report);
            let harness = Harness { team: team.as_ref(), is_collective, runs_on_cpu, ..alone };
            match benchmark.and_then(&driver) {
                Some(run) => run(&harness),
                None => alone.run_part("", |_| {
                    Err(Failure::unsupported("this benchmark does not run on this kind of device"))
                }),
            }
            if let Some(team) = &team {
                report(Event::Waiting);
                team.final_barrier();
                report(Event::Ended);
            }
        }
    }
}
