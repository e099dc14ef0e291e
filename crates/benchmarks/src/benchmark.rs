//! What each benchmark declares about itself.

use rankwise_compute::{Accelerator, Cpu, Program};
use rankwise_model::hardware::DeviceId;

use crate::harness::Harness;

/// What a benchmark measures.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Scope {
    /// One device. With several ranks, each measures its own at the same time.
    Device,
    /// One device or, with several ranks, one problem that is divided among all their devices.
    Divisible,
    BetweenRanks,
    BetweenGpus,
    /// All GPUs in the settings together, so it runs only once in a process.
    AllGpus,
    /// A file system. Each rank measures it once, whatever devices it has.
    Storage,
}

pub struct Benchmark {
    pub name: &'static str,
    pub summary: &'static str,
    pub scope: Scope,
    pub(crate) on_cpu: Option<fn(&Harness<Cpu>)>,
    pub(crate) on_accelerator: fn(&Harness<Accelerator>),
    /// Lists the benchmark's kernels, so that tests can compile them without a GPU.
    pub(crate) programs: fn() -> Vec<Program>,
}

impl Benchmark {
    pub fn runs_on(&self, device: DeviceId) -> bool {
        device != DeviceId::Cpu || self.on_cpu.is_some()
    }
}
