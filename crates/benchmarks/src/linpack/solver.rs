//! What a solver must provide.

use rankwise_compute::Device;

/// A system in a device's memory. `x` holds a copy of `b` until it is solved.
pub(super) struct Arrays<D: Device> {
    pub a: D::Buffer<f64>,
    pub b: D::Buffer<f64>,
    pub x: D::Buffer<f64>,
}

pub(super) trait Solve<D: Device> {
    fn library(&self) -> String;
    /// Solves for `x` and overwrites the matrix. Returns the number of refinement steps, or `None`
    /// if they did not converge.
    fn solve(&mut self, arrays: &mut Arrays<D>) -> rankwise_compute::Result<Option<u32>>;
}
