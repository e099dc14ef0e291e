//! Verified benchmarks, and the one harness that times them.
//!
//! A benchmark is a folder that holds its driver (`mod.rs`), its check, its `cpu` code and its
//! kernel, and is one entry in a list of [`Benchmark`].

mod assignment;
mod check;
mod failure;
mod fault;
mod harness;
mod lines;
mod number;
mod random;
mod settings;
mod shape;
mod sizing;
mod team;
mod timing;

mod bfs;
mod bus;
mod fft;
mod flops;
mod gemm;
mod launch;
mod linpack;
mod md;
mod md5;
mod memory;
mod network;
mod peer;
mod reduction;
mod scan;
mod sort;
mod spmv;
mod stencil2d;
mod stream;
mod stress;
mod transpose;
mod triad;

use rankwise_compute::{Accelerator, Cpu, Program};
use rankwise_model::hardware::DeviceId;

pub use crate::assignment::{Assignment, Event};
pub use crate::fault::Fault;
use crate::harness::Harness;
pub use crate::settings::{Settings, ShocSize};
pub use crate::shape::Shape;
pub use crate::stencil2d::{StencilSettings, Weights};
pub use crate::stress::{Mishap, StressSettings};
pub use crate::transpose::PictureFiles;

/// What a benchmark measures.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Scope {
    /// One device. Several ranks each do it at the same time.
    Device,
    /// One device, or else all ranks' as one.
    Divisible,
    BetweenRanks,
    BetweenGpus,
}

pub struct Benchmark {
    pub name: &'static str,
    pub summary: &'static str,
    pub scope: Scope,
    on_cpu: Option<fn(&Harness<Cpu>)>,
    on_accelerator: fn(&Harness<Accelerator>),
    programs: fn() -> Vec<Program>,
}

impl Benchmark {
    /// Those that run unless others are named.
    pub const USUAL: &[Self] = &[
        stream::BENCHMARK,
        stencil2d::BENCHMARK,
        transpose::BENCHMARK,
        bus::BENCHMARK,
        peer::BENCHMARK,
        network::BENCHMARK,
        flops::BENCHMARK,
        // Last, because it leaves a GPU hot.
        gemm::BENCHMARK,
    ];

    const FURTHER: &[Self] = &[
        memory::BENCHMARK,
        launch::BENCHMARK,
        triad::BENCHMARK,
        reduction::BENCHMARK,
        scan::BENCHMARK,
        sort::BENCHMARK,
        fft::BENCHMARK,
        spmv::BENCHMARK,
        bfs::BENCHMARK,
        md::BENCHMARK,
        md5::BENCHMARK,
        linpack::BENCHMARK,
    ];
    const OF_CHECK: &[Self] = &[stress::PATTERN, stress::BURN];

    /// Those that a user can name.
    pub fn listed() -> impl Iterator<Item = &'static Self> + Clone {
        Self::USUAL.iter().chain(Self::FURTHER)
    }

    fn all() -> impl Iterator<Item = &'static Self> {
        Self::listed().chain(Self::OF_CHECK)
    }

    /// SHOC's programs that are here under another name.
    pub const SHOC_PROGRAMS: [(&str, &str); 7] = [
        ("BusSpeedDownload", "bus"),
        ("BusSpeedReadback", "bus"),
        ("DeviceMemory", "memory"),
        ("MaxFlops", "flops"),
        ("KernelCompile", "launch"),
        ("QueueDelay", "launch"),
        ("MD5Hash", "md5"),
    ];

    /// Letter case does not matter.
    pub fn named(name: &str) -> Option<&'static Self> {
        let renamed =
            Self::SHOC_PROGRAMS.iter().find(|(program, _)| program.eq_ignore_ascii_case(name));
        let name = renamed.map_or(name, |&(_, own)| own);
        Self::all().find(|benchmark| benchmark.name.eq_ignore_ascii_case(name))
    }

    pub fn runs_on(&self, device: DeviceId) -> bool {
        device != DeviceId::Cpu || self.on_cpu.is_some()
    }
}

/// Every kernel in every shape that the benchmarks choose among.
pub fn programs() -> Vec<Program> {
    Benchmark::all()
        .flat_map(|benchmark| (benchmark.programs)())
        .chain(random::programs())
        .collect()
}
