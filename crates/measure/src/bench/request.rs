//! What `bench` is asked to measure.

use itertools::Itertools;
use rankwise_benchmarks::{Benchmark, Scope, Settings};
use rankwise_model::hardware::{DeviceId, DeviceInfo};

use crate::mpi_rank::MpiRank;
use crate::worker::WorkerConfig;

pub struct BenchRequest {
    pub devices: Vec<DeviceInfo>,
    /// The benchmarks that the user has named. Without any, each device runs those that suit it.
    pub benchmarks: Vec<&'static Benchmark>,
    /// Whether to choose among all benchmarks, and not only among the default ones.
    pub all: bool,
    pub settings: Settings,
    pub workers: WorkerConfig,
    /// This process's rank, if it measures together with others. It then has exactly one device.
    pub mpi: Option<MpiRank>,
    /// The number of GPUs that CUDA shows this process.
    pub cuda_gpus: usize,
}

impl BenchRequest {
    /// Returns whether this process prints and records the results, as rank 0 does for all ranks.
    pub fn is_root(&self) -> bool {
        self.mpi.as_ref().is_none_or(|mpi| mpi.rank() == 0)
    }

    /// Returns the chosen devices that CUDA drives, with one MIG instance at most of each card.
    pub(super) fn cuda_devices(&self) -> Vec<DeviceInfo> {
        let cuda = self.devices.iter().filter(|device| matches!(device.id, DeviceId::Cuda(_)));
        cuda.unique_by(|device| device.pci).cloned().collect()
    }

    pub(super) fn benchmarks_on(&self, device: DeviceId) -> Vec<String> {
        let cuda_devices = self.cuda_devices();
        let suits = |benchmark: &&Benchmark| match benchmark.scope {
            Scope::Device | Scope::Divisible => benchmark.runs_on(device),
            Scope::BetweenRanks => self.mpi.is_some(),
            Scope::BetweenGpus => matches!(device, DeviceId::Cuda(_)) && self.cuda_gpus > 1,
            Scope::AllGpus => cuda_devices.len() > 1,
            Scope::Storage => false,
        };
        let mut chosen: Vec<_> = match &self.benchmarks[..] {
            [] if self.all => Benchmark::listed().filter(suits).collect(),
            [] => Benchmark::DEFAULT.iter().filter(suits).collect(),
            named => named.to_vec(),
        };
        // The worker of the first GPU measures all of them together.
        let first = cuda_devices.first().or(self.devices.first());
        if first.is_some_and(|first| first.id != device) {
            chosen.retain(|benchmark| benchmark.scope != Scope::AllGpus);
        }
        // The storage is measured once, and last, so that a file system that hangs costs nothing else.
        chosen.retain(|benchmark| benchmark.scope != Scope::Storage);
        if self.settings.storage.is_some() && self.devices.last().is_some_and(|it| it.id == device)
        {
            chosen.push(&Benchmark::STORAGE);
        }
        chosen.iter().map(|benchmark| benchmark.name.to_owned()).collect()
    }
}
