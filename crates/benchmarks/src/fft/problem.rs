//! The batch of signals, and its check against the definition of the transform.

use std::f64::consts::TAU;

use num_complex::Complex64;
use rankwise_compute::{Device, Memory};
use rustfft::FftNum;

use crate::check::{Checker, Near};
use crate::failure::Result;
use crate::harness::{Harness, Method, Problem};
use crate::number::Real;
use crate::random::{Generate, Random};

pub(super) const POINTS: usize = 512;
/// The number of scalars in a signal.
pub(super) const ROW: usize = 2 * POINTS;
/// The batch repeats this many random signals, which keeps the reference cheap. The number is
/// prime, so that no wrong stride lands on an equal signal.
pub(super) const DISTINCT: usize = 61;

pub(super) struct Batch<D: Device, T: Real> {
    pub random: Random,
    pub is_inverse: bool,
    pub signals: D::Buffer<T>,
    pub spectra: D::Buffer<T>,
}

impl<D: Device, T: Real> Problem for Batch<D, T> {
    type Output = T;

    fn output(&mut self) -> &mut dyn Memory<T> {
        &mut self.spectra
    }

    fn check(&self, checker: Checker) -> Result<()> {
        let random = self.random;
        let sign = if self.is_inverse { 1.0 } else { -1.0 };
        let roots: Vec<_> =
            (0..POINTS).map(|k| Complex64::cis(sign * TAU * k as f64 / POINTS as f64)).collect();
        let mut spectra = vec![Complex64::ZERO; DISTINCT.min(self.spectra.len() / ROW) * POINTS];
        checker.cpu.map_chunks_mut(&mut spectra, POINTS, |start, spectra| {
            for (first, spectrum) in (start..).step_by(POINTS).zip(spectra.chunks_mut(POINTS)) {
                let part = |index| random.at::<T>(index).to_f64();
                let signal: Vec<_> = (first..first + POINTS)
                    .map(|n| Complex64::new(part(2 * n), part(2 * n + 1)))
                    .collect();
                for (k, sum) in spectrum.iter_mut().enumerate() {
                    *sum = signal
                        .iter()
                        .enumerate()
                        .map(|(n, value)| value * roots[n * k % POINTS])
                        .sum();
                }
            }
        });
        // The sums are about 20 in size. In f64, the reference's own error is the larger one.
        let tolerance = 2048.0 * T::ROUNDOFF;
        let spectra: &[f64] = bytemuck::cast_slice(&spectra);
        checker.rows(&self.spectra, ROW, |row| {
            spectra[row % DISTINCT * ROW..].iter().map(move |&value| Near { value, tolerance })
        })
    }
}

pub(super) trait Fft: Generate + Sized {
    fn methods<'a, T: Real + FftNum>(
        harness: &Harness<'a, Self>,
        count: usize,
    ) -> Result<Vec<Method<'a, Batch<Self, T>>>>;
}
