//! A batch of complex transforms of 512 points, out of place, counted as 5 N log2 N operations each.

mod accelerator;
mod cpu;

use std::f64::consts::TAU;

use num_complex::Complex64;
use rankwise_compute::{Device, Memory};
use rankwise_model::bench::Precision;
use rustfft::FftNum;

use crate::check::{Checker, Near};
use crate::failure::Result;
use crate::harness::{Harness, Method, Metric, Problem, Work};
use crate::number::Real;
use crate::random::{Generate, Random};
use crate::{Benchmark, Scope};

pub(crate) const BENCHMARK: Benchmark = Benchmark {
    name: "fft",
    summary: "complex Fourier transforms of 512 points, forward and inverse",
    scope: Scope::Device,
    on_cpu: Some(run),
    on_accelerator: run,
    programs: accelerator::programs,
};

const POINTS: usize = 512;
/// The scalars of a signal.
const ROW: usize = 2 * POINTS;
/// The batch repeats this many random signals, so that the definition is cheap enough to check it
/// by. A prime, so that no wrong stride lands on an equal one.
const DISTINCT: usize = 61;

struct Batch<D: Device, T: Real> {
    random: Random,
    is_inverse: bool,
    signals: D::Buffer<T>,
    spectra: D::Buffer<T>,
}

impl<D: Device, T: Real> Problem for Batch<D, T> {
    type Output = T;

    fn output(&mut self) -> &mut dyn Memory<T> {
        &mut self.spectra
    }

    fn check(&self, checker: Checker) -> Result<()> {
        let (random, sign) = (self.random, if self.is_inverse { 1.0 } else { -1.0 });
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
        // The sums are of about 20, and the definition's own error is the larger in f64.
        let (spectra, tolerance): (&[f64], _) =
            (bytemuck::cast_slice(&spectra), 2048.0 * T::ROUNDOFF);
        checker.rows(&self.spectra, ROW, |row| {
            spectra[row % DISTINCT * ROW..].iter().map(move |&value| Near { value, tolerance })
        })
    }
}

trait Fft: Generate + Sized {
    fn methods<'a, T: Real + FftNum>(
        harness: &Harness<'a, Self>,
        count: usize,
    ) -> Result<Vec<Method<'a, Batch<Self, T>>>>;
}

fn run<D: Fft>(harness: &Harness<D>) {
    harness.in_precision(Precision::F32, measure::<D, f32>);
    harness.in_precision(Precision::F64, measure::<D, f64>);
}

fn measure<D: Fft, T: Real + FftNum>(harness: &Harness<D>) -> Result<()> {
    let (device, random) = (harness.device, Random::signed(harness.settings.seed, 0));
    let count = harness.array_len::<T>(2, [1, 8, 96, 256])?.div_ceil(ROW);
    let methods = D::methods(harness, count)?;
    let mut batch = Batch::<D, T> {
        random,
        is_inverse: false,
        signals: device.alloc(count * ROW)?,
        spectra: device.alloc(count * ROW)?,
    };
    device.fill_rows(&mut batch.signals, random, DISTINCT * ROW, 0)?;
    let (work, bytes) = (
        Work::Flops((5 * POINTS * count) as f64 * f64::from(POINTS.ilog2())),
        count * ROW * size_of::<T>(),
    );
    for (name, ending) in [("forward", ""), ("inverse", "-INV")] {
        let metric =
            Metric::new(format!("{name}-{}", T::PRECISION), format!("{count}x{POINTS}"), work);
        let metric = metric.in_shoc(
            format!("{}-FFT{ending}", T::IN_SHOC),
            format!("N={}", count * POINTS),
            "GFLOPS",
            1.0,
        );
        harness.measure(&[metric.moving([bytes; 2])], &mut batch, &methods)?;
        batch.is_inverse = true;
    }
    Ok(())
}
