//! The two grids between which a rank's sweeps alternate.

use super::layout::Layout;
use super::schedule::{Schedule, Sweep};
use crate::StencilSettings;
use crate::failure::Result;
use crate::number::Real;
use crate::random::{Generate, Random};

pub(super) struct Grids<'a, D: Generate, T: Real> {
    pub device: &'a D,
    pub settings: StencilSettings,
    pub layout: Layout,
    pub schedule: Schedule<T>,
    pub start: Random,
    pub sweeps_done: u32,
    pub current: D::Buffer<T>,
    pub previous: D::Buffer<T>,
}

impl<'a, D: Generate, T: Real> Grids<'a, D, T> {
    pub(super) fn new(
        device: &'a D,
        layout: Layout,
        settings: StencilSettings,
        seed: u64,
    ) -> Result<Self> {
        Ok(Self {
            device,
            settings,
            schedule: Schedule::new(layout.whole, settings.weights, settings.halo),
            // The values are positive, so that the grid's mean outlives the smoothing and the check can follow it.
            start: Random::positive(seed, 0),
            sweeps_done: 0,
            current: device.alloc(layout.array.cells())?,
            previous: device.alloc(layout.array.cells())?,
            layout,
        })
    }

    /// Moves on by one sweep, which the caller then makes from `previous` into `current`.
    pub(super) fn advance(&mut self) -> Sweep<T> {
        std::mem::swap(&mut self.current, &mut self.previous);
        self.sweeps_done += 1;
        self.last_sweep()
    }

    pub(super) fn last_sweep(&self) -> Sweep<T> {
        self.schedule.sweep(self.sweeps_done - 1)
    }
}
