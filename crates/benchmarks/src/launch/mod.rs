//! The cost of an empty kernel: compiling it, queueing it, and waiting for it.

use std::hash::{BuildHasher, RandomState};
use std::time::{Duration, Instant};

use rankwise_compute::{Accelerator, Buffer, Device, Kernel, Memory, Program};

use crate::check::{Checker, Exactly};
use crate::failure::Result;
use crate::harness::{Harness, Method, Metric, Problem, Work};
use crate::timing::{Passes, TimingPlan};
use crate::{Benchmark, Scope};

pub(crate) const BENCHMARK: Benchmark = Benchmark {
    name: "launch",
    summary: "the time to compile a kernel, to queue one, and to wait for one",
    scope: Scope::Device,
    on_cpu: None,
    on_accelerator: |harness| harness.run_part("", measure),
    programs: || vec![program(1)],
};

/// The number of launches, each followed by a wait, in a pass.
const WAITS: u32 = 200;

fn program(mark: u32) -> Program {
    Program::new::<u32>(include_str!("kernel.cl"), 32, 1).define("MARK", mark as usize)
}

/// A kernel that only writes its `mark` to `out`.
struct MarkKernel {
    mark: u32,
    kernel: Kernel,
    out: Buffer<u32>,
}

impl MarkKernel {
    /// Compiles and launches a kernel with a random mark, which no compiler has in its cache. The
    /// time includes the launch, since some drivers compile only then.
    fn new(device: &Accelerator) -> Result<(Self, Duration)> {
        let mark = RandomState::new().hash_one(()) as u32 >> 2 | 1;
        let out = device.alloc(1)?;
        let start = Instant::now();
        let marked = Self { mark, kernel: device.compile(&program(mark))?.kernel("mark")?, out };
        device.time(&mut || marked.launch())?;
        Ok((marked, start.elapsed()))
    }

    fn launch(&self) -> rankwise_compute::Result<()> {
        self.kernel.launch(1, &[self.out.arg()])
    }

    fn verify(&mut self, harness: &Harness<Accelerator>) -> Result<()> {
        if let Some(fault) = harness.settings.fault {
            fault.inject(&mut self.out)?;
        }
        self.check(Checker { cpu: harness.device.host(), max_examples: 1 })
    }
}

impl Problem for MarkKernel {
    type Output = u32;

    fn output(&mut self) -> &mut dyn Memory<u32> {
        &mut self.out
    }

    fn check(&self, checker: Checker) -> Result<()> {
        let mark = self.mark;
        checker.elements(&self.out, move |_| Exactly(mark))
    }
}

fn measure(harness: &Harness<Accelerator>) -> Result<()> {
    let device = harness.device;
    let plan = TimingPlan::new(harness.settings);
    let metric = |name| Metric::new(name, "1", Work::Time(1));
    // The first compilation also loads the compiler.
    let (mut marked, _) = MarkKernel::new(device)?;
    let compiled = plan.time_passes(|| {
        harness.heartbeat("compile");
        let (mut new, time) = MarkKernel::new(device)?;
        new.verify(harness).map(|()| time)
    });
    let compile = metric("compile").with_shoc_row("BuildProgram", "short_kernel", "sec", 1e-6);
    harness.report_passes(
        &compile,
        "source to first result",
        compiled.map(|times| Passes { times, runs: 1 }),
    )?;

    harness.measure(
        &[metric("queued")],
        &mut marked,
        &[Method::new("back to back", |marked: &mut MarkKernel| marked.launch())],
    )?;

    let waited = plan.time_passes(|| {
        marked.out.poison()?;
        device.wait()?;
        let start = Instant::now();
        for _ in 0..WAITS {
            marked.launch()?;
            device.wait()?;
        }
        let time = start.elapsed();
        marked.verify(harness).map(|()| time)
    });
    let delay = metric("queue-delay").with_shoc_row("SSDelay", "1Kernel", "ms", 1e-3);
    harness.report_passes(
        &delay,
        "launch and wait, by the host's clock",
        waited.map(|times| Passes { times, runs: WAITS }),
    )
}
