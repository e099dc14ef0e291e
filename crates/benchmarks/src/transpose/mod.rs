//! Matrix transposition out of place, of random numbers or of a picture. Each element counts as
//! read once and written once.

mod accelerator;
mod codec;
mod cpu;
mod picture;
mod problem;

use codec::Picture;
use png::BitDepth;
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
    let picture = files.load()?;
    let transposed = match picture.depth {
        BitDepth::Sixteen => transpose_pixels::<D, u64>(harness, picture)?,
        _ => transpose_pixels::<D, u32>(harness, picture)?,
    };
    transposed.map_or(Ok(()), |picture| files.save(&picture))
}

/// Returns the transposed picture, unless it was wrong. Each pixel travels as one `T`.
fn transpose_pixels<D: Transpose, T: Value + Scalar>(
    harness: &Harness<D>,
    mut picture: Picture,
) -> Result<Option<Picture>> {
    let shape = picture.shape;
    let pixels = picture::pack::<T>(&picture);
    harness.budget()?.ensure_fits(&[size_of_val(&pixels[..]); 2])?;
    let input = harness.device.upload(&pixels)?;
    let Some(output) = measure(harness, "picture", shape, input, |index| pixels[index])? else {
        return Ok(None);
    };
    drop(pixels);
    picture::unpack(&mut picture, &output.read(0..output.len())?, shape.transposed());
    Ok(Some(picture))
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
