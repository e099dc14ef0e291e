//! SHOC's nine-point stencil, one sweep over the grid in each iteration.
//!
//! A sweep counts as reading and writing each cell once, and as SHOC's 11 operations a cell.

mod accelerator;
mod check;
mod cpu;
mod distributed;
mod grids;
mod layout;
mod problem;
mod schedule;

use grids::Grids;
use layout::Layout;
use problem::{Stencil, metrics};
use rankwise_model::bench::Precision;

use crate::failure::Result;
use crate::harness::Harness;
use crate::number::Real;
use crate::{Benchmark, Scope};

pub(crate) const BENCHMARK: Benchmark = Benchmark {
    name: "stencil2d",
    summary: "SHOC's nine-point stencil",
    scope: Scope::Divisible,
    on_cpu: Some(run),
    on_accelerator: run,
    programs: accelerator::programs,
};

fn run<D: Stencil>(harness: &Harness<D>) {
    harness.run_precision(Precision::F32, measure::<D, f32>);
    harness.run_precision(Precision::F64, measure::<D, f64>);
}

fn measure<D: Stencil, T: Real>(harness: &Harness<D>) -> Result<()> {
    let Harness { device, settings, team, .. } = *harness;
    if let Some(team) = team {
        return distributed::measure::<D, T>(harness, team.world);
    }
    let shape = harness.grid_shape::<T>()?;
    let methods = D::methods(harness, shape)?;
    let mut grids =
        Grids::<D, T>::new(device, Layout::undivided(shape), settings.stencil, settings.seed)?;
    let metrics = metrics::<T>(settings.stencil, shape, shape, &shape.to_string());
    harness.measure(&metrics, &mut grids, &methods).map(drop)
}
