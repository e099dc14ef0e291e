//! A batch of complex transforms of 512 points, out of place, counted as 5 N log2 N operations each.

mod accelerator;
mod cpu;
mod problem;

use problem::{Batch, DISTINCT, Fft, POINTS, ROW};
use rankwise_model::bench::Precision;
use rustfft::FftNum;

use crate::failure::Result;
use crate::harness::{Harness, Metric, Work};
use crate::number::Real;
use crate::random::Random;
use crate::{Benchmark, Scope};

pub(crate) const BENCHMARK: Benchmark = Benchmark {
    name: "fft",
    summary: "complex Fourier transforms of 512 points, forward and inverse",
    scope: Scope::Device,
    on_cpu: Some(run),
    on_accelerator: run,
    programs: accelerator::programs,
};

fn run<D: Fft>(harness: &Harness<D>) {
    harness.run_precision(Precision::F32, measure::<D, f32>);
    harness.run_precision(Precision::F64, measure::<D, f64>);
}

fn measure<D: Fft, T: Real + FftNum>(harness: &Harness<D>) -> Result<()> {
    let device = harness.device;
    let random = Random::signed(harness.settings.seed, 0);
    let count = harness.array_len::<T>(2, [1, 8, 96, 256])?.div_ceil(ROW);
    let methods = D::methods(harness, count)?;
    let mut batch = Batch::<D, T> {
        random,
        is_inverse: false,
        signals: device.alloc(count * ROW)?,
        spectra: device.alloc(count * ROW)?,
    };
    device.fill_rows(&mut batch.signals, random, DISTINCT * ROW, 0)?;
    let work = Work::Flops((5 * POINTS * count) as f64 * f64::from(POINTS.ilog2()));
    let bytes = count * ROW * size_of::<T>();
    for (name, suffix) in [("forward", ""), ("inverse", "-INV")] {
        let metric =
            Metric::new(format!("{name}-{}", T::PRECISION), format!("{count}x{POINTS}"), work);
        let metric = metric.with_shoc_row(
            format!("{}-FFT{suffix}", T::SHOC_PRECISION),
            format!("N={}", count * POINTS),
            "GFLOPS",
            1.0,
        );
        harness.measure(&[metric.with_pcie_row([bytes; 2])], &mut batch, &methods)?;
        batch.is_inverse = true;
    }
    Ok(())
}
