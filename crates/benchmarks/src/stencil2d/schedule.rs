//! Keeps a long run inside its number format.
//!
//! SHOC's weights sum to 1.05, so an f32 grid overflows after about 1,800 sweeps; smaller weights
//! would let it fade to zeros. So whenever the grid has doubled or halved, one sweep's weights are
//! halved or doubled. That costs the device nothing and rounds nothing: the grid is the unscaled
//! one, bit for bit, apart from a common exponent.

use std::f64::consts::PI;

use crate::number::Real;
use crate::{Shape, Weights};

/// The constants of one sweep.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) struct Sweep<T> {
    pub center: T,
    pub cardinal: T,
    pub diagonal: T,
    pub halo: T,
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Schedule<T> {
    unscaled: Sweep<T>,
    /// The number of times that the unscaled grid doubles in each sweep.
    doublings: f64,
}

impl<T: Real> Schedule<T> {
    pub(super) fn new(
        shape: Shape,
        Weights { center, cardinal, diagonal }: Weights,
        halo: f64,
    ) -> Self {
        // The sweep's eigenvectors are products of sines. The largest eigenvalue belongs to the
        // slowest or the fastest sine in each direction.
        let (down, across) = (neighbour_sum(shape.rows), neighbour_sum(shape.columns));
        let eigenvalue =
            |(y, x): (f64, f64)| (center + cardinal * (y + x) + diagonal * y * x).abs();
        let extremes = [(down, across), (down, -across), (-down, across), (-down, -across)];
        let largest = extremes.map(eigenvalue).into_iter().fold(0.0, f64::max);
        // A halo that feeds the grid stops it from fading. Without one, weights that reach only
        // the halo (a single row has no diagonal neighbours) must not be scaled up without end.
        let least =
            if halo == 0.0 { (center.abs() + cardinal.abs() + diagonal.abs()) / 4.0 } else { 1.0 };
        let growth = largest.max(least);
        let [center, cardinal, diagonal, halo] =
            [center, cardinal, diagonal, halo].map(T::from_f64);
        Self {
            unscaled: Sweep { center, cardinal, diagonal, halo },
            doublings: if growth > 0.0 { growth.log2() } else { 0.0 },
        }
    }

    /// Returns the constants of the sweep that follows `done` others.
    pub(super) fn sweep(&self, done: u32) -> Sweep<T> {
        let exponent_after = |sweeps: u32| -(f64::from(sweeps) * self.doublings).round() as i32;
        let scaled = |value: T, exponent| T::from_f64(value.to_f64() * 2f64.powi(exponent));
        let so_far = exponent_after(done);
        let now = exponent_after(done + 1) - so_far;
        let Sweep { center, cardinal, diagonal, halo } = self.unscaled;
        Sweep {
            center: scaled(center, now),
            cardinal: scaled(cardinal, now),
            diagonal: scaled(diagonal, now),
            // A grid is scaled up only where the halo is zero, and zero times infinity is not.
            halo: scaled(halo, so_far.min(0)),
        }
    }
}

/// The slowest sine over `len` cells, which is zero in the halo on both sides.
pub(super) fn slowest_sine(len: usize) -> Vec<f64> {
    (1..=len).map(|cell| (PI * cell as f64 / (len + 1) as f64).sin()).collect()
}

/// Returns the ratio of the sum of a cell's two neighbours to the cell, on the slowest sine.
pub(super) fn neighbour_sum(len: usize) -> f64 {
    2.0 * (PI / (len + 1) as f64).cos()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shocs_weights_are_halved_about_every_fourteenth_sweep_and_otherwise_left_alone() {
        let schedule = Schedule::<f32>::new(Shape::square(4096), Weights::default(), 0.0);
        let centers: Vec<_> = (0..1000).map(|done| schedule.sweep(done).center).collect();
        let count = |center| centers.iter().filter(|&&found| found == center).count();
        assert_eq!((count(0.125), count(0.25)), (70, 930));
    }

    #[test]
    fn the_halo_shrinks_with_the_grid() {
        let schedule = Schedule::<f64>::new(Shape::square(4096), Weights::default(), 3.0);
        assert_eq!([0, 1000].map(|done| schedule.sweep(done).halo), [3.0, 3.0 / 2f64.powi(70)]);
    }
}
