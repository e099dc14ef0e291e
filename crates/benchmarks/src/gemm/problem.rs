//! The matrices on the device.

use rankwise_compute::{Device, Memory};

use super::formats::Format;
use super::operands::Operands;
use crate::check::Checker;
use crate::failure::Result;
use crate::harness::Problem;

/// The matrix product C = A B.
pub(crate) struct Product<D: Device, F: Format> {
    pub(super) operands: Operands<F>,
    pub a: D::Buffer<F>,
    pub b: D::Buffer<F>,
    pub c: D::Buffer<F::Result>,
}

impl<D: Device, F: Format> Problem for Product<D, F> {
    type Output = F::Result;

    fn output(&mut self) -> &mut dyn Memory<F::Result> {
        &mut self.c
    }

    fn check(&self, checker: Checker) -> Result<()> {
        self.operands.check(checker, &self.c)
    }
}
