//! Peak arithmetic: many independent chains of `x = x * FACTOR + ADDEND`, two operations a step.

mod accelerator;
mod cpu;

use rankwise_compute::{Device, Memory, vectorized};
use rankwise_model::bench::Precision;

use crate::check::{Checker, Exactly};
use crate::failure::Result;
use crate::harness::{Harness, Method, Metric, Problem, Work};
use crate::number::Real;
use crate::random::Random;
use crate::{Benchmark, Scope};

pub(crate) const BENCHMARK: Benchmark = Benchmark {
    name: "flops",
    summary: "peak arithmetic: fused multiply-adds",
    scope: Scope::Device,
    on_cpu: Some(run),
    on_accelerator: run,
    programs: accelerator::programs,
};

/// So close to -1 that a chain neither overflows nor forgets its start, and every step shows in
/// its end.
const FACTOR: f64 = -0.999_997_123_456_789;
const ADDEND: f64 = 0.123_456_789_012_345;
/// Chains repeat this many starting values, which keeps the reference cheap. A prime, so that no
/// wrong stride lands on an equal value.
const STARTS: usize = 251;

#[derive(Clone, Copy)]
struct Size {
    chains: usize,
    steps: u32,
}

struct Chains<D: Device, T: Real> {
    steps: u32,
    random: Random,
    starts: D::Buffer<T>,
    ends: D::Buffer<T>,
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

trait Flops: Device + Sized {
    /// Enough to keep every unit busy for some milliseconds.
    fn size(&self) -> Size;
    fn methods<'a, T: Real>(
        harness: &Harness<'a, Self>,
    ) -> Result<Vec<Method<'a, Chains<Self, T>>>>;
}

fn run<D: Flops>(harness: &Harness<D>) {
    harness.in_precision(Precision::F32, measure::<D, f32>);
    harness.in_precision(Precision::F64, measure::<D, f64>);
}

fn measure<D: Flops, T: Real>(harness: &Harness<D>) -> Result<()> {
    let Size { chains, steps } = harness.device.size();
    harness.room()?.require(&[chains * size_of::<T>(); 2])?;
    let random = Random::signed(harness.settings.seed, 0);
    let period: Vec<T> = (0..STARTS).map(|start| random.at(start)).collect();
    let starts = harness.device.upload(&period.repeat(chains.div_ceil(STARTS))[..chains])?;
    let ends = harness.device.alloc(chains)?;

    let work = Work::Fma(2.0 * chains as f64 * f64::from(steps), T::PRECISION);
    let metric = Metric::new(format!("fma-{}", T::PRECISION), format!("{chains}x{steps}"), work)
        .in_shoc(format!("MAdd8-{}", T::IN_SHOC), format!("Size:{chains}"), "GFLOPS", 1.0);
    harness.measure(
        &[metric],
        &mut Chains::<D, T> { steps, random, starts, ends },
        &D::methods(harness)?,
    )?;
    Ok(())
}
