//! A dense linear system on one device, with HPL's count of operations and its residual.

mod cpu;
mod cusolver;
mod lu;
mod solver;
mod system;

use std::time::Duration;

use rankwise_compute::{Accelerator, Cpu, Device, Error, Memory, Solver};
use rankwise_model::bench::Precision;
use rankwise_model::hardware::DeviceKind;
use solver::{Arrays, Solve};
use system::System;

use crate::failure::{Failure, Result};
use crate::harness::{Harness, Metric, Work};
use crate::random::Generate;
use crate::timing::{Passes, TimingPlan};
use crate::{Benchmark, Event, Scope};

pub(crate) const BENCHMARK: Benchmark = Benchmark {
    name: "linpack",
    summary: "a dense linear system, in f64 and in mixed precision",
    scope: Scope::Device,
    on_cpu: Some(on_cpu),
    on_accelerator,
    programs: Vec::new,
};

/// The largest order in mixed precision, since cuSOLVER's refinement counts elements in 32 bits.
const LARGEST_MIXED: usize = 46_080;
/// This order is enough to load every routine and to raise the clocks.
const WARM_UP_ORDER: usize = 2048;

fn on_cpu(harness: &Harness<Cpu>) {
    for factors in [Precision::F64, Precision::F32] {
        measure(harness, factors, |order| cpu::CpuSolver::plan(harness.device, order, factors));
    }
}

fn on_accelerator(harness: &Harness<Accelerator>) {
    for factors in [Precision::F64, Solver::lowest_precision(harness.device)] {
        measure(harness, factors, |order| Solver::plan(harness.device, order, factors));
    }
}

fn measure<D: Generate, S: Solve<D>>(
    harness: &Harness<D>,
    factors: Precision,
    plan: impl Fn(usize) -> rankwise_compute::Result<S>,
) {
    harness.run_precision(factors, |_| {
        let is_mixed = factors != Precision::F64;
        let set_up = |order| Bench::new(harness, plan(order)?, order, is_mixed);
        let mut order = order(harness, is_mixed)?;
        let warmed = set_up(order.min(WARM_UP_ORDER))?.pass();
        let mut bench = loop {
            match set_up(order) {
                // Only the library knows how much workspace it wants.
                Err(Failure::Device(Error::OutOfMemory { .. }))
                    if harness.settings.order.is_none() && order > WARM_UP_ORDER =>
                {
                    order -= 1024
                }
                bench => break bench?,
            }
        };
        let name = if is_mixed { format!("mixed-{factors}") } else { "solve-f64".to_owned() };
        let n = order as f64;
        let metric = Metric::new(
            name,
            format!("N={order}"),
            Work::Flops(2.0 / 3.0 * n.powi(3) + 1.5 * n * n),
        );
        (harness.report)(Event::PassesBegin);
        let times = warmed.and_then(|_| {
            TimingPlan::new(harness.settings).time_passes(|| {
                harness.heartbeat(&metric.name);
                bench.pass()
            })
        });
        (harness.report)(Event::PassesEnd);
        harness.report_passes(
            &metric,
            &bench.method(),
            times.map(|times| Passes { times, runs: 1 }),
        )
    });
}

/// Chooses the largest order that fits, unless the device would take minutes to solve it.
fn order<D: Device>(harness: &Harness<D>, is_mixed: bool) -> Result<usize> {
    let budget = harness.budget()?;
    let device = harness.device.info();
    let settings = harness.settings;
    // Beside the matrix, mixed precision holds its factors in f32, and parts of them in f16.
    let arrays = |order: usize| [8 * order * order, if is_mixed { 6 * order * order } else { 0 }];
    let fitting = budget.max_buffer_elements(arrays(1).iter().sum()).isqrt();
    let (gflop_per_s, seconds) = match device.kind {
        DeviceKind::Gpu => (device.limits.fma_f64_gflop_per_s.unwrap_or(500.0), 60.0),
        DeviceKind::Cpu => (30.0 * f64::from(device.compute_units), 5.0),
    };
    let quick_enough = (1.5e9 * gflop_per_s * if settings.quick { seconds / 60.0 } else { seconds })
        .cbrt() as usize;
    let max_order =
        fitting.min(quick_enough).min(if is_mixed { LARGEST_MIXED } else { usize::MAX });
    let block = if max_order > 16_384 { 1024 } else { 64 };
    let order = settings.order.unwrap_or((max_order / block * block).max(block));
    budget.ensure_fits(&arrays(order)).map(|()| order)
}

struct Bench<'a, D: Device, S> {
    harness: &'a Harness<'a, D>,
    solver: S,
    system: System,
    arrays: Arrays<D>,
    latest: Option<Accuracy>,
}

struct Accuracy {
    refinements: u32,
    residual: f64,
}

impl<'a, D: Generate, S: Solve<D>> Bench<'a, D, S> {
    fn new(harness: &'a Harness<'a, D>, solver: S, order: usize, is_mixed: bool) -> Result<Self> {
        let device = harness.device;
        let seed = harness.settings.seed;
        let system = if is_mixed {
            System::dominant(device.host(), order, seed)
        } else {
            System::random(order, seed)
        };
        let arrays = Arrays {
            a: device.alloc(order * order)?,
            b: device.alloc(order)?,
            x: device.alloc(order)?,
        };
        Ok(Self { harness, solver, system, arrays, latest: None })
    }

    fn pass(&mut self) -> Result<Duration> {
        let Self { harness: Harness { device, settings, .. }, solver, system, arrays, .. } = self;
        system.write(*device, arrays)?;
        let mut steps = None;
        let time = device.time(&mut || solver.solve(arrays).map(|taken| steps = taken))?;
        let steps = steps.ok_or_else(|| {
            Failure::WrongResult("the iterative refinement did not converge".to_owned())
        })?;
        if let Some(fault) = settings.fault {
            fault.inject(&mut arrays.x)?;
        }
        let residual = system.check(device.host(), &arrays.x.read(0..arrays.x.len())?)?;
        self.latest = Some(Accuracy { refinements: steps, residual });
        Ok(time)
    }

    fn method(&self) -> String {
        let library = self.solver.library();
        match self.latest {
            Some(Accuracy { refinements: 0, residual }) => {
                format!("{library}, residual {residual:.1e}")
            }
            Some(Accuracy { refinements, residual }) => {
                format!("{library}, {refinements} refinements, residual {residual:.1e}")
            }
            None => library,
        }
    }
}
