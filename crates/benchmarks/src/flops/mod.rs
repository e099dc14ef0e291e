//! Peak arithmetic: many independent chains of `x = x * FACTOR + ADDEND`, two operations a step.

mod accelerator;
mod cpu;
mod problem;

use problem::{Chains, Flops, STARTS, Size};
use rankwise_model::bench::{Precision, Role};

use crate::failure::Result;
use crate::harness::{Harness, Metric, Work};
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

fn run<D: Flops>(harness: &Harness<D>) {
    harness.run_precision(Precision::F32, measure::<D, f32>);
    harness.run_precision(Precision::F64, measure::<D, f64>);
}

fn measure<D: Flops, T: Real>(harness: &Harness<D>) -> Result<()> {
    let Size { chains, steps } = harness.device.size();
    harness.budget()?.ensure_fits(&[chains * size_of::<T>(); 2])?;
    let random = Random::signed(harness.settings.seed, 0);
    let period: Vec<T> = (0..STARTS).map(|start| random.at(start)).collect();
    let starts = harness.device.upload(&period.repeat(chains.div_ceil(STARTS))[..chains])?;
    let ends = harness.device.alloc(chains)?;

    let work = Work::Fma(2.0 * chains as f64 * f64::from(steps), T::PRECISION);
    let role = if T::PRECISION == Precision::F64 { Role::FmaF64 } else { Role::FmaF32 };
    let metric = Metric::new(format!("fma-{}", T::PRECISION), format!("{chains}x{steps}"), work)
        .with_role(role)
        .with_shoc_row(
            format!("MAdd8-{}", T::SHOC_PRECISION),
            format!("Size:{chains}"),
            "GFLOPS",
            1.0,
        );
    harness.measure(
        &[metric],
        &mut Chains::<D, T> { steps, random, starts, ends },
        &D::methods(harness)?,
    )?;
    Ok(())
}
