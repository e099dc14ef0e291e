//! The list of all benchmarks.

use rankwise_compute::Program;

use crate::{
    Benchmark, all_reduce, bfs, bus, fft, flops, gemm, launch, linpack, md, md5, memory, network,
    peer, random, reduction, scan, sort, spmv, stencil2d, storage, stream, stress, transpose,
    triad,
};

impl Benchmark {
    /// The benchmarks that run when the user names none.
    pub const DEFAULT: &[Self] = &[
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

    pub const STORAGE: Self = storage::BENCHMARK;

    const OPTIONAL: &[Self] = &[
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
        all_reduce::BENCHMARK,
        Self::STORAGE,
    ];
    const STRESS_TESTS: &[Self] =
        &[stress::pattern::BENCHMARK, stress::burn::BENCHMARK, peer::pairs::BENCHMARK];

    /// The benchmarks that `bench` offers. The stress tests belong to `check`.
    pub fn listed() -> impl Iterator<Item = &'static Self> + Clone {
        Self::DEFAULT.iter().chain(Self::OPTIONAL)
    }

    fn all() -> impl Iterator<Item = &'static Self> {
        Self::listed().chain(Self::STRESS_TESTS)
    }

    /// The SHOC programs that have another name here, each with that name.
    pub const SHOC_PROGRAMS: [(&str, &str); 7] = [
        ("BusSpeedDownload", "bus"),
        ("BusSpeedReadback", "bus"),
        ("DeviceMemory", "memory"),
        ("MaxFlops", "flops"),
        ("KernelCompile", "launch"),
        ("QueueDelay", "launch"),
        ("MD5Hash", "md5"),
    ];

    /// Finds a benchmark by its own or SHOC's name, in any letter case.
    pub fn named(name: &str) -> Option<&'static Self> {
        let renamed =
            Self::SHOC_PROGRAMS.iter().find(|(program, _)| program.eq_ignore_ascii_case(name));
        let name = renamed.map_or(name, |&(_, own)| own);
        Self::all().find(|benchmark| benchmark.name.eq_ignore_ascii_case(name))
    }
}

/// Lists every kernel in every launch shape that the benchmarks choose among.
pub fn programs() -> Vec<Program> {
    Benchmark::all()
        .flat_map(|benchmark| (benchmark.programs)())
        .chain(random::programs())
        .collect()
}
