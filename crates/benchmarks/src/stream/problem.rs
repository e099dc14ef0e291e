//! STREAM's loops and their arrays.

use rankwise_compute::Device;

use crate::failure::Result;
use crate::harness::{Harness, Method};
use crate::number::Real;
use crate::random::{Generate, Random};

/// The triad's scalar.
pub(super) const FACTOR: f64 = 0.4;

#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub(super) enum Loop {
    /// `out = a`
    Copy,
    /// `out = a + b`
    Add,
    /// `out = a + FACTOR b`
    Triad,
    /// `sum = a . b`
    Dot,
}

pub(super) struct Arrays<D: Device, T: Real> {
    pub current: Loop,
    pub inputs: [Random; 2],
    pub a: D::Buffer<T>,
    pub b: D::Buffer<T>,
    pub out: D::Buffer<T>,
    pub sum: D::Buffer<T>,
}

pub(super) trait Stream: Generate + Sized {
    fn methods<'a, T: Real>(
        harness: &Harness<'a, Self>,
        which: Loop,
    ) -> Result<Vec<Method<'a, Arrays<Self, T>>>>;
}
