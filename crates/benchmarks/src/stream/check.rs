//! Recomputes each loop on the host, from the definition of the inputs.

use rankwise_compute::{Device, Memory, vectorized};

use super::problem::{Arrays, FACTOR, Loop};
use crate::check::{Checker, Exactly, Near};
use crate::failure::Result;
use crate::harness::Problem;
use crate::number::{Real, Value};
use crate::random::Random;

impl<D: Device, T: Real> Problem for Arrays<D, T> {
    type Output = T;

    fn output(&mut self) -> &mut dyn Memory<T> {
        if self.current == Loop::Dot { &mut self.sum } else { &mut self.out }
    }

    fn check(&self, checker: Checker) -> Result<()> {
        let [a, b] = self.inputs;
        match self.current {
            Loop::Copy => checker.elements(&self.out, move |i| Exactly(a.at::<T>(i))),
            Loop::Add => checker.elements(&self.out, move |i| Exactly(a.at::<T>(i) + b.at::<T>(i))),
            Loop::Triad => triad(checker, self.inputs, &self.out),
            Loop::Dot => dot(checker, self.inputs, self.a.len(), &self.sum),
        }
    }
}

pub(crate) fn triad<T: Real>(
    checker: Checker,
    [a, b]: [Random; 2],
    out: &dyn Memory<T>,
) -> Result<()> {
    // The device may fuse the multiplication with the addition.
    let tolerance = 4.0 * T::ROUNDOFF;
    checker.elements(out, move |i| Near {
        value: a.at::<T>(i).to_f64() + FACTOR * b.at::<T>(i).to_f64(),
        tolerance,
    })
}

fn dot<T: Real>(
    checker: Checker,
    [a, b]: [Random; 2],
    len: usize,
    sum: &dyn Memory<T>,
) -> Result<()> {
    const BLOCK: usize = 1 << 14;
    const LANES: usize = 16;
    let mut blocks = vec![0.0; len.div_ceil(BLOCK)];
    checker.cpu.map_chunks_mut(&mut blocks, 1, |first, blocks| {
        for (block, sum) in (first..).zip(blocks) {
            *sum = vectorized(
                #[inline(always)]
                || {
                    let mut sums = [0.0; LANES];
                    for start in (block * BLOCK..len.min((block + 1) * BLOCK)).step_by(LANES) {
                        for (i, sum) in (start..start + LANES).zip(&mut sums) {
                            let product = a.at::<T>(i).to_f64() * b.at::<T>(i).to_f64();
                            *sum += if i < len { product } else { 0.0 };
                        }
                    }
                    sums.iter().sum()
                },
            );
        }
    });
    // The products' signs are random, so the sum and its rounding error grow like the square root.
    // Methods add a few thousand terms in a row at most, and longer rows only in f64.
    let tolerance = (len as f64).sqrt() * (64.0 * T::ROUNDOFF + 4096.0 * f64::ROUNDOFF);
    let expected = Near { value: blocks.iter().sum(), tolerance };
    checker.elements(sum, |_| expected)
}
