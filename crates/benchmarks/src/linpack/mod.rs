//! A dense linear system on one device, with HPL's count of operations and its residual.

mod cpu;
mod cusolver;
mod system;

use std::time::Duration;

use rankwise_compute::{Accelerator, Cpu, Device, Error, Memory, Solver};
use rankwise_model::bench::Precision;
use rankwise_model::hardware::DeviceKind;
use system::System;

use crate::failure::{Failure, Result};
use crate::harness::{Harness, Metric, Work};
use crate::random::Generate;
use crate::timing::Pace;
use crate::{Benchmark, Event, Scope};

pub(crate) const BENCHMARK: Benchmark = Benchmark {
    name: "linpack",
    summary: "a dense linear system, in f64 and in mixed precision",
    scope: Scope::Device,
    on_cpu: Some(on_cpu),
    on_accelerator,
    programs: Vec::new,
};

/// cuSOLVER's refinement counts a matrix's elements in 32 bits.
const LARGEST_MIXED: usize = 46_080;
/// Enough to load every routine, and to raise the clocks.
const WARM_UP_ORDER: usize = 2048;

/// A system in a device's memory. `x` holds a copy of `b` until it is solved.
struct Arrays<D: Device> {
    a: D::Buffer<f64>,
    b: D::Buffer<f64>,
    x: D::Buffer<f64>,
}

trait Solve<D: Device> {
    fn library(&self) -> String;
    /// The steps of refinement, or `None` if they did not converge. The matrix is lost.
    fn solve(&mut self, arrays: &mut Arrays<D>) -> rankwise_compute::Result<Option<u32>>;
}

fn on_cpu(harness: &Harness<Cpu>) {
    for factors in [Precision::F64, Precision::F32] {
        measure(harness, factors, |order| cpu::Faer::plan(harness.device, order, factors));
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
    harness.in_precision(factors, |_| {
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
            Pace::new(harness.settings).passes(|| {
                harness.working_on(&metric.name);
                bench.pass()
            })
        });
        (harness.report)(Event::PassesEnd);
        harness.conclude(&metric, &bench.method(), times.map(|times| (times, 1)))
    });
}

/// The largest that fits, unless the device would take minutes over it.
fn order<D: Device>(harness: &Harness<D>, is_mixed: bool) -> Result<usize> {
    let (room, device, settings) = (harness.room()?, harness.device.info(), harness.settings);
    // Beside the matrix, mixed precision holds its factors in f32, and parts of them in f16.
    let arrays = |order: usize| [8 * order * order, if is_mixed { 6 * order * order } else { 0 }];
    let fitting = room.nearly_all(arrays(1).iter().sum()).isqrt();
    let (gflop_per_s, seconds) = match device.kind {
        DeviceKind::Gpu => (device.limits.fma_f64_gflop_per_s.unwrap_or(500.0), 60.0),
        DeviceKind::Cpu => (30.0 * f64::from(device.compute_units), 5.0),
    };
    let bearable = (1.5e9 * gflop_per_s * if settings.quick { seconds / 60.0 } else { seconds })
        .cbrt() as usize;
    let most = fitting.min(bearable).min(if is_mixed { LARGEST_MIXED } else { usize::MAX });
    let block = if most > 16_384 { 1024 } else { 64 };
    let order = settings.order.unwrap_or((most / block * block).max(block));
    room.require(&arrays(order)).map(|()| order)
}

struct Bench<'a, D: Device, S> {
    harness: &'a Harness<'a, D>,
    solver: S,
    system: System,
    arrays: Arrays<D>,
    /// Of the latest pass: the steps of refinement, and the scaled residual.
    outcome: Option<(u32, f64)>,
}

impl<'a, D: Generate, S: Solve<D>> Bench<'a, D, S> {
    fn new(harness: &'a Harness<'a, D>, solver: S, order: usize, is_mixed: bool) -> Result<Self> {
        let (device, seed) = (harness.device, harness.settings.seed);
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
        Ok(Self { harness, solver, system, arrays, outcome: None })
    }

    fn pass(&mut self) -> Result<Duration> {
        let Self { harness: Harness { device, settings, .. }, solver, system, arrays, .. } = self;
        system.write(*device, arrays)?;
        let mut steps = None;
        let time = device.time(&mut || solver.solve(arrays).map(|taken| steps = taken))?;
        let steps =
            steps.ok_or_else(|| Failure::Wrong("the refinement did not converge".to_owned()))?;
        settings.fault.map(|fault| fault.inject(&mut arrays.x)).transpose()?;
        let residual = system.check(device.host(), &arrays.x.read(0..arrays.x.len())?)?;
        self.outcome = Some((steps, residual));
        Ok(time)
    }

    fn method(&self) -> String {
        let library = self.solver.library();
        match self.outcome {
            Some((0, residual)) => format!("{library}, residual {residual:.1e}"),
            Some((steps, residual)) => {
                format!("{library}, {steps} refinements, residual {residual:.1e}")
            }
            None => library,
        }
    }
}
