//! SHOC's nine-point stencil, one sweep over the grid in each iteration.
//!
//! A sweep counts as reading and writing each cell once, and as SHOC's 11 operations a cell.

mod accelerator;
mod check;
mod cpu;
mod divided;
mod layout;
mod schedule;

use std::num::NonZeroU32;

use divided::Cells;
use layout::Layout;
use rankwise_compute::Memory;
use rankwise_model::bench::Precision;
use schedule::{Schedule, Sweep};
use serde::{Deserialize, Serialize};

use crate::check::Checker;
use crate::failure::Result;
use crate::harness::{Harness, Method, Metric, Problem, Work};
use crate::number::Real;
use crate::random::{Generate, Random};
use crate::{Benchmark, Scope, Shape};

pub(crate) const BENCHMARK: Benchmark = Benchmark {
    name: "stencil2d",
    summary: "SHOC's nine-point stencil",
    scope: Scope::Divisible,
    on_cpu: Some(run),
    on_accelerator: run,
    programs: accelerator::programs,
};

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct StencilSettings {
    pub weights: Weights,
    /// The value of every cell outside the grid.
    pub halo: f64,
    /// Sweeps in a pass; by default as many as make it long enough to time.
    pub iterations: Option<u32>,
    /// Rows for each thread and threads in a group; by default the fastest of a few.
    pub tile: Option<Shape>,
    /// The relative error that a cell may have; by default what rounding can explain.
    pub threshold: Option<f64>,
    /// Rows and columns of ranks; by default the squarest.
    pub mesh: Option<Shape>,
    /// Also the depth of the halo.
    pub sweeps_per_exchange: Option<NonZeroU32>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Weights {
    pub center: f64,
    pub cardinal: f64,
    pub diagonal: f64,
}

/// SHOC's.
impl Default for Weights {
    fn default() -> Self {
        Self { center: 0.25, cardinal: 0.15, diagonal: 0.05 }
    }
}

struct Grids<'a, D: Generate, T: Real> {
    device: &'a D,
    settings: StencilSettings,
    layout: Layout,
    schedule: Schedule<T>,
    start: Random,
    sweeps_done: u32,
    current: D::Buffer<T>,
    previous: D::Buffer<T>,
}

impl<'a, D: Generate, T: Real> Grids<'a, D, T> {
    fn new(device: &'a D, layout: Layout, settings: StencilSettings, seed: u64) -> Result<Self> {
        Ok(Self {
            device,
            settings,
            schedule: Schedule::new(layout.whole, settings.weights, settings.halo),
            // Positive, so that the grid's mean outlives the smoothing and the check can follow it.
            start: Random::positive(seed, 0),
            sweeps_done: 0,
            current: device.alloc(layout.array.cells())?,
            previous: device.alloc(layout.array.cells())?,
            layout,
        })
    }

    /// Moves on by one sweep, which the caller then makes from `previous` into `current`.
    fn advance(&mut self) -> Sweep<T> {
        std::mem::swap(&mut self.current, &mut self.previous);
        self.sweeps_done += 1;
        self.last_sweep()
    }

    fn last_sweep(&self) -> Sweep<T> {
        self.schedule.sweep(self.sweeps_done - 1)
    }
}

impl<D: Generate, T: Real> Problem for Grids<'_, D, T> {
    type Output = T;

    fn output(&mut self) -> &mut dyn Memory<T> {
        &mut self.current
    }

    fn check(&self, checker: Checker) -> Result<()> {
        check::verify(self, checker, &|sums| sums)
    }

    fn reset(&mut self) -> Result<()> {
        self.sweeps_done = 0;
        let Layout { whole, array, .. } = self.layout;
        let start = self.start.starting_at(self.layout.first_index());
        self.device.fill_rows(&mut self.current, start, array.columns, whole.columns)
    }

    fn runs_per_pass(&self) -> Option<u32> {
        self.settings.iterations
    }
}

trait Stencil: Generate + Sized {
    fn methods<'a, T: Real>(
        harness: &Harness<'a, Self>,
        shape: Shape,
    ) -> Result<Vec<Method<'a, Grids<'a, Self, T>>>>;

    fn cells<T: Real>(&self, layout: &Layout) -> Result<Box<dyn Cells<Self, T> + '_>>;
}

fn run<D: Stencil>(harness: &Harness<D>) {
    harness.in_precision(Precision::F32, measure::<D, f32>);
    harness.in_precision(Precision::F64, measure::<D, f64>);
}

fn measure<D: Stencil, T: Real>(harness: &Harness<D>) -> Result<()> {
    let Harness { device, settings, team, .. } = *harness;
    if let Some(team) = team {
        return divided::measure::<D, T>(harness, team.world);
    }
    let shape = harness.grid_shape::<T>()?;
    let methods = D::methods(harness, shape)?;
    let mut grids =
        Grids::<D, T>::new(device, Layout::undivided(shape), settings.stencil, settings.seed)?;
    harness
        .measure(
            &metrics::<T>(settings.stencil, shape, shape, &shape.to_string()),
            &mut grids,
            &methods,
        )
        .map(drop)
}

/// SHOC names a result by the grid of one rank, which is `own`.
fn metrics<T: Real>(
    settings: StencilSettings,
    whole: Shape,
    own: Shape,
    size: &str,
) -> [Metric; 2] {
    let metric = |name, work| Metric::new(format!("{name}-{}", T::PRECISION), size, work);
    let tile = settings.tile.unwrap_or(Shape { rows: 8, columns: 256 });
    let atts = format!("{}:{own}:{tile}", settings.iterations.unwrap_or(0));
    [
        metric("sweep", Work::Memory(2 * whole.cells() * size_of::<T>())),
        metric("flops", Work::Flops(11.0 * whole.cells() as f64)).in_shoc(
            format!("{}_Sten2D", T::IN_SHOC),
            atts,
            "GFLOPS",
            1.0,
        ),
    ]
}
