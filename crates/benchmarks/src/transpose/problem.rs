//! A matrix and its transpose, and their check.

use rankwise_compute::{Device, Memory, Scalar};

use crate::Shape;
use crate::check::{Checker, Exactly};
use crate::failure::Result;
use crate::harness::{Harness, Method, Problem};
use crate::number::Value;
use crate::random::Generate;

pub(super) struct Matrices<D: Device, T: Value, F> {
    /// The shape of the input.
    pub shape: Shape,
    pub input: D::Buffer<T>,
    /// Computes the input at an index, for the check.
    pub input_at: F,
    pub transposed: D::Buffer<T>,
}

impl<D: Device, T: Value, F: Fn(usize) -> T + Copy + Sync> Problem for Matrices<D, T, F> {
    type Output = T;

    fn output(&mut self) -> &mut dyn Memory<T> {
        &mut self.transposed
    }

    fn check(&self, checker: Checker) -> Result<()> {
        let (Shape { rows, columns }, input_at) = (self.shape, self.input_at);
        checker.rows(&self.transposed, rows, |column| {
            (0..rows).map(move |row| Exactly(input_at(row * columns + column)))
        })
    }
}

pub(super) trait Transpose: Generate + Sized {
    fn methods<'a, T: Value + Scalar, F>(
        harness: &Harness<'a, Self>,
        shape: Shape,
    ) -> Result<Vec<Method<'a, Matrices<Self, T, F>>>>;
}
