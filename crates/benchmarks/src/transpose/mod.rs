//! Matrix transposition out of place, of random numbers or of a picture. Each element counts as
//! read once and written once.

mod accelerator;
mod cpu;
mod picture;
mod problem;

use picture::{Picture, Pixels};
use problem::{Matrices, Transpose};
use rankwise_compute::{Memory, Scalar};
use rankwise_model::bench::Precision;

use crate::failure::Result;
use crate::harness::{Harness, Metric, Work};
use crate::number::{Real, Value};
use crate::random::Random;
use crate::{Benchmark, PictureFiles, Scope, Shape};

pub(crate) const BENCHMARK: Benchmark = Benchmark {
    name: "transpose",
    summary: "matrix transposition; with --input, of a picture",
    scope: Scope::Device,
    on_cpu: Some(run),
    on_accelerator: run,
    programs: accelerator::programs,
};

fn run<D: Transpose>(harness: &Harness<D>) {
    if let Some(files) = &harness.settings.picture {
        return harness.run_part("picture", |harness| transpose_picture(harness, files));
    }
    harness.run_precision(Precision::F32, transpose_numbers::<D, f32>);
    harness.run_precision(Precision::F64, transpose_numbers::<D, f64>);
}

fn transpose_numbers<D: Transpose, T: Real>(harness: &Harness<D>) -> Result<()> {
    let shape = harness.grid_shape::<T>()?;
    let random = Random::signed(harness.settings.seed, 0);
    let input = harness.device.alloc_random(shape.cells(), random)?;
    measure(harness, &T::PRECISION.to_string(), shape, input, move |index| random.at::<T>(index))?;
    Ok(())
}

fn transpose_picture<D: Transpose>(harness: &Harness<D>, files: &PictureFiles) -> Result<()> {
    let Picture { shape, colour, pixels } = files.load()?;
    let transposed = match pixels {
        Pixels::Rgba8(pixels) => transpose_pixels(harness, shape, pixels)?.map(Pixels::Rgba8),
        Pixels::Rgba16(pixels) => transpose_pixels(harness, shape, pixels)?.map(Pixels::Rgba16),
    };
    transposed
        .map_or(Ok(()), |pixels| files.save(Picture { shape: shape.transposed(), colour, pixels }))
}

/// Returns the transposed pixels, unless they were wrong.
fn transpose_pixels<D: Transpose, T: Value + Scalar>(
    harness: &Harness<D>,
    shape: Shape,
    pixels: Vec<T>,
) -> Result<Option<Vec<T>>> {
    harness.budget()?.ensure_fits(&[size_of_val(&pixels[..]); 2])?;
    let input = harness.device.upload(&pixels)?;
    let transposed = measure(harness, "picture", shape, input, |index| pixels[index])?;
    drop(pixels);
    transposed.map(|transposed| Ok(transposed.read(0..transposed.len())?.into_owned())).transpose()
}

/// Returns the output, unless it was wrong.
fn measure<D: Transpose, T: Value + Scalar>(
    harness: &Harness<D>,
    kind: &str,
    shape: Shape,
    input: D::Buffer<T>,
    input_at: impl Fn(usize) -> T + Copy + Sync,
) -> Result<Option<D::Buffer<T>>> {
    let mut matrices = Matrices::<D, T, _> {
        shape,
        input,
        input_at,
        transposed: harness.device.alloc(shape.cells())?,
    };
    let work = Work::Memory(2 * shape.cells() * size_of::<T>());
    let metric = Metric::new(format!("transpose-{kind}"), shape.to_string(), work);
    let is_correct =
        harness.measure(&[metric], &mut matrices, &D::methods(harness, shape)?)?.is_some();
    Ok(is_correct.then_some(matrices.transposed))
}
