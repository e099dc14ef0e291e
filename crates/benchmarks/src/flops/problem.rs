//! The chains of multiply-adds, and their check.

use rankwise_compute::{Device, Memory, vectorized};

use crate::check::{Checker, Exactly};
use crate::failure::Result;
use crate::harness::{Harness, Method, Problem};
use crate::number::Real;
use crate::random::Random;

/// The factor is so close to -1 that a chain neither overflows nor forgets its start, and every
/// step affects its end.
pub(super) const FACTOR: f64 = -0.999_997_123_456_789;
pub(super) const ADDEND: f64 = 0.123_456_789_012_345;
/// Chains repeat this many starting values, which keeps the reference cheap. The number is prime,
/// so that no wrong stride lands on an equal value.
pub(super) const STARTS: usize = 251;

#[derive(Clone, Copy)]
pub(super) struct Size {
    pub chains: usize,
    pub steps: u32,
}

pub(super) struct Chains<D: Device, T: Real> {
    pub steps: u32,
    pub random: Random,
    pub starts: D::Buffer<T>,
    pub ends: D::Buffer<T>,
}

impl<D: Device, T: Real> Problem for Chains<D, T> {
    type Output = T;

    fn output(&mut self) -> &mut dyn Memory<T> {
        &mut self.ends
    }

    /// IEEE 754 fixes every bit of an FMA's result, so the ends must be equal, not just near.
    fn check(&self, checker: Checker) -> Result<()> {
        let (factor, addend) = (T::from_f64(FACTOR), T::from_f64(ADDEND));
        let mut ends: [T; STARTS] = std::array::from_fn(|start| self.random.at(start));
        vectorized(
            #[inline(always)]
            || {
                for _ in 0..self.steps {
                    for x in &mut ends {
                        *x = x.fma(factor, addend);
                    }
                }
            },
        );
        checker.rows(&self.ends, STARTS, |_| ends.iter().copied().map(Exactly))
    }
}

pub(super) trait Flops: Device + Sized {
    /// Returns a size that keeps every unit busy for some milliseconds.
    fn size(&self) -> Size;
    fn methods<'a, T: Real>(
        harness: &Harness<'a, Self>,
    ) -> Result<Vec<Method<'a, Chains<Self, T>>>>;
}
