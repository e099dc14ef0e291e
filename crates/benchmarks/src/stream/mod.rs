//! Memory bandwidth by STREAM's loops. Bytes count as in STREAM: each array once.

mod accelerator;
pub(crate) mod check;
mod cpu;

pub(crate) use accelerator::Triad;
use rankwise_compute::{Device, Memory};
use rankwise_model::bench::Precision;

use crate::check::Checker;
use crate::failure::Result;
use crate::harness::{Harness, Method, Metric, Problem, Work};
use crate::number::Real;
use crate::random::{Generate, Random};
use crate::sizing::count;
use crate::{Benchmark, Scope};

pub(crate) const BENCHMARK: Benchmark = Benchmark {
    name: "stream",
    summary: "memory bandwidth: copy, add, triad, dot",
    scope: Scope::Device,
    on_cpu: Some(run),
    on_accelerator: run,
    programs: accelerator::programs,
};

/// The triad's scalar.
const FACTOR: f64 = 0.4;

#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "lowercase")]
enum Loop {
    /// `out = a`
    Copy,
    /// `out = a + b`
    Add,
    /// `out = a + FACTOR b`
    Triad,
    /// `sum = a . b`
    Dot,
}

struct Arrays<D: Device, T: Real> {
    current: Loop,
    inputs: [Random; 2],
    a: D::Buffer<T>,
    b: D::Buffer<T>,
    out: D::Buffer<T>,
    sum: D::Buffer<T>,
}

impl<D: Device, T: Real> Problem for Arrays<D, T> {
    type Output = T;

    fn output(&mut self) -> &mut dyn Memory<T> {
        if self.current == Loop::Dot { &mut self.sum } else { &mut self.out }
    }

    fn check(&self, checker: Checker) -> Result<()> {
        match self.current {
            Loop::Copy => check::copy(checker, self.inputs, &self.out),
            Loop::Add => check::add(checker, self.inputs, &self.out),
            Loop::Triad => check::triad(checker, self.inputs, &self.out),
            Loop::Dot => check::dot(checker, self.inputs, self.a.len(), &self.sum),
        }
    }
}

trait Stream: Generate + Sized {
    fn methods<'a, T: Real>(
        harness: &Harness<'a, Self>,
        which: Loop,
    ) -> Result<Vec<Method<'a, Arrays<Self, T>>>>;
}

fn run<D: Stream>(harness: &Harness<D>) {
    harness.in_precision(Precision::F32, measure::<D, f32>);
    harness.in_precision(Precision::F64, measure::<D, f64>);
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
        let metric = Metric::new(
            format!("{which}-{}", T::PRECISION),
            count(len),
            Work::Memory(arrays_touched * bytes),
        );
        harness.measure(&[metric], &mut arrays, &D::methods(harness, which)?)?;
    }
    Ok(())
}
