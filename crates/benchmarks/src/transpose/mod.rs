//! Matrix transposition out of place, of random numbers or of a picture. Each element counts as
//! read once and written once.

mod accelerator;
mod cpu;
mod picture;

pub use picture::PictureFiles;
use picture::{Picture, Pixels};
use rankwise_compute::{Device, Memory, Scalar};
use rankwise_model::bench::Precision;

use crate::check::{Checker, Exactly};
use crate::failure::Result;
use crate::harness::{Harness, Method, Metric, Problem, Work};
use crate::number::{Real, Value};
use crate::random::{Generate, Random};
use crate::{Benchmark, Scope, Shape};

pub(crate) const BENCHMARK: Benchmark = Benchmark {
    name: "transpose",
    summary: "matrix transposition; with --input, of a picture",
    scope: Scope::Device,
    on_cpu: Some(run),
    on_accelerator: run,
    programs: accelerator::programs,
};

struct Turn<D: Device, T: Value, F> {
    /// Of the input.
    shape: Shape,
    input: D::Buffer<T>,
    /// What the input holds at an index.
    input_at: F,
    turned: D::Buffer<T>,
}

impl<D: Device, T: Value, F: Fn(usize) -> T + Copy + Sync> Problem for Turn<D, T, F> {
    type Output = T;

    fn output(&mut self) -> &mut dyn Memory<T> {
        &mut self.turned
    }

    fn check(&self, checker: Checker) -> Result<()> {
        let (Shape { rows, columns }, input_at) = (self.shape, self.input_at);
        checker.rows(&self.turned, rows, |column| {
            (0..rows).map(move |row| Exactly(input_at(row * columns + column)))
        })
    }
}

trait Transpose: Generate + Sized {
    fn methods<'a, T: Value + Scalar, F>(
        harness: &Harness<'a, Self>,
        shape: Shape,
    ) -> Result<Vec<Method<'a, Turn<Self, T, F>>>>;
}

fn run<D: Transpose>(harness: &Harness<D>) {
    if let Some(files) = &harness.settings.picture {
        return harness.attempt("picture", |harness| turn_picture(harness, files));
    }
    harness.in_precision(Precision::F32, turn_numbers::<D, f32>);
    harness.in_precision(Precision::F64, turn_numbers::<D, f64>);
}

fn turn_numbers<D: Transpose, T: Real>(harness: &Harness<D>) -> Result<()> {
    let shape = harness.grid_shape::<T>()?;
    let random = Random::signed(harness.settings.seed, 0);
    let input = harness.device.alloc_random(shape.cells(), random)?;
    measure(harness, &T::PRECISION.to_string(), shape, input, move |index| random.at::<T>(index))?;
    Ok(())
}

fn turn_picture<D: Transpose>(harness: &Harness<D>, files: &PictureFiles) -> Result<()> {
    let Picture { shape, colour, pixels } = files.load()?;
    let turned = match pixels {
        Pixels::Rgba8(words) => turn_pixels(harness, shape, words)?.map(Pixels::Rgba8),
        Pixels::Rgba16(words) => turn_pixels(harness, shape, words)?.map(Pixels::Rgba16),
    };
    turned
        .map_or(Ok(()), |pixels| files.save(Picture { shape: shape.transposed(), colour, pixels }))
}

/// The device's output, unless it was wrong.
fn turn_pixels<D: Transpose, T: Value + Scalar>(
    harness: &Harness<D>,
    shape: Shape,
    pixels: Vec<T>,
) -> Result<Option<Vec<T>>> {
    harness.room()?.require(&[size_of_val(&pixels[..]); 2])?;
    let input = harness.device.upload(&pixels)?;
    let turned = measure(harness, "picture", shape, input, |index| pixels[index])?;
    drop(pixels);
    turned.map(|turned| Ok(turned.read(0..turned.len())?.into_owned())).transpose()
}

/// The output, unless it was wrong.
fn measure<D: Transpose, T: Value + Scalar>(
    harness: &Harness<D>,
    kind: &str,
    shape: Shape,
    input: D::Buffer<T>,
    input_at: impl Fn(usize) -> T + Copy + Sync,
) -> Result<Option<D::Buffer<T>>> {
    let mut turn =
        Turn::<D, T, _> { shape, input, input_at, turned: harness.device.alloc(shape.cells())? };
    let work = Work::Memory(2 * shape.cells() * size_of::<T>());
    let metric = Metric::new(format!("transpose-{kind}"), shape.to_string(), work);
    let right = harness.measure(&[metric], &mut turn, &D::methods(harness, shape)?)?.is_some();
    Ok(right.then_some(turn.turned))
}
