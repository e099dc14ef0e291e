//! The stencil as a problem for the harness, and what a device must provide for it.

use rankwise_compute::{Memory, Result as DeviceResult};

use super::check;
use super::grids::Grids;
use super::layout::Layout;
use crate::check::Checker;
use crate::failure::Result;
use crate::harness::{Harness, Method, Metric, Problem, Work};
use crate::number::Real;
use crate::random::Generate;
use crate::{Shape, StencilSettings};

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

pub(super) trait Stencil: Generate + Sized {
    fn methods<'a, T: Real>(
        harness: &Harness<'a, Self>,
        shape: Shape,
    ) -> Result<Vec<Method<'a, Grids<'a, Self, T>>>>;

    fn halo_exchange<T: Real>(
        &self,
        layout: &Layout,
    ) -> Result<Box<dyn HaloExchange<Self, T> + '_>>;
}

/// Moves halo cells between a device and the host.
pub(super) trait HaloExchange<D: Stencil, T: Real> {
    /// Copies the cells to send out of the current grid, once all queued work has finished.
    fn pack(&mut self, grids: &Grids<D, T>) -> DeviceResult<()>;
    /// Returns the send buffer and the receive buffer.
    fn buffers(&mut self) -> (&[T], &mut [T]);
    /// Copies the received cells into the previous grid, and redoes the last sweep next to them.
    fn unpack(&mut self, grids: &mut Grids<D, T>) -> DeviceResult<()>;
}

/// Describes the two results of a sweep. SHOC names them by the grid of one rank, which is `own`.
pub(super) fn metrics<T: Real>(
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
        metric("flops", Work::Flops(11.0 * whole.cells() as f64)).with_shoc_row(
            format!("{}_Sten2D", T::SHOC_PRECISION),
            atts,
            "GFLOPS",
            1.0,
        ),
    ]
}
