//! Memory bandwidth by STREAM's loops. Bytes count as in STREAM: each array once.

mod accelerator;
pub(crate) mod check;
mod cpu;
mod problem;

pub(crate) use accelerator::Triad;
use problem::{Arrays, Loop, Stream};
use rankwise_model::bench::{Precision, Role};

use crate::failure::Result;
use crate::harness::{Harness, Metric, Work};
use crate::number::Real;
use crate::random::Random;
use crate::sizing::format_count;
use crate::{Benchmark, Scope};

pub(crate) const BENCHMARK: Benchmark = Benchmark {
    name: "stream",
    summary: "memory bandwidth: copy, add, triad, dot",
    scope: Scope::Device,
    on_cpu: Some(run),
    on_accelerator: run,
    programs: accelerator::programs,
};

fn run<D: Stream>(harness: &Harness<D>) {
    harness.run_precision(Precision::F32, measure::<D, f32>);
    harness.run_precision(Precision::F64, measure::<D, f64>);
}

fn measure<D: Stream, T: Real>(harness: &Harness<D>) -> Result<()> {
    let Harness { device, settings, .. } = harness;
    let len = harness.array_len::<T>(3, [1, 8, 32, 64])?;
    let bytes = len * size_of::<T>();

    let inputs = [0, 1].map(|array| Random::signed(settings.seed, array));
    let mut arrays = Arrays::<D, T> {
        current: Loop::Copy,
        inputs,
        a: device.alloc_random(len, inputs[0])?,
        b: device.alloc_random(len, inputs[1])?,
        out: device.alloc(len)?,
        sum: device.alloc(1)?,
    };
    for (which, arrays_touched) in
        [(Loop::Copy, 2), (Loop::Add, 3), (Loop::Triad, 3), (Loop::Dot, 2)]
    {
        arrays.current = which;
        let mut metric = Metric::new(
            format!("{which}-{}", T::PRECISION),
            format_count(len),
            Work::Memory(arrays_touched * bytes),
        );
        if matches!((which, T::PRECISION), (Loop::Triad, Precision::F32)) {
            metric.role = Role::MemoryBandwidth;
        }
        harness.measure(&[metric], &mut arrays, &D::methods(harness, which)?)?;
    }
    Ok(())
}
