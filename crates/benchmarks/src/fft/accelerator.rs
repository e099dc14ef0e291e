//! Runs cuFFT if it loads, and otherwise `kernel.cl`.

use std::f64::consts::TAU;

use rankwise_compute::{Accelerator, Device, Error, FftPlan, Program};

use super::problem::{Batch, Fft, POINTS};
use crate::failure::{Failure, Result};
use crate::harness::{Harness, Method};
use crate::number::Real;

/// The number of threads that transform one signal.
const THREADS: usize = 64;
const GROUP_SIZES: [u32; 3] = [64, 128, 256];

fn program<T: Real>(group_size: u32) -> Program {
    Program::new::<T>(include_str!("kernel.cl"), group_size, 2).define("IS_F64", size_of::<T>() / 8)
}

pub(super) fn programs() -> Vec<Program> {
    GROUP_SIZES.into_iter().flat_map(|size| [program::<f32>(size), program::<f64>(size)]).collect()
}

fn twiddles<T: Real>() -> Vec<T> {
    let turns = itertools::iproduct!([POINTS, THREADS], 0..8, 0..THREADS)
        .map(|(points, k, t)| (k * t) as f64 / points as f64);
    turns.flat_map(|turn| [(TAU * turn).cos(), -(TAU * turn).sin()]).map(T::from_f64).collect()
}

impl Fft for Accelerator {
    fn methods<'a, T: Real + rustfft::FftNum>(
        harness: &Harness<'a, Self>,
        count: usize,
    ) -> Result<Vec<Method<'a, Batch<Self, T>>>> {
        let mut methods = match FftPlan::plan::<T>(harness.device, POINTS, count) {
            Ok(plan) => vec![Method::new(
                "cuFFT",
                move |Batch { signals, spectra, is_inverse, .. }: &mut Batch<Self, T>| {
                    plan.run(signals, spectra, *is_inverse)
                },
            )],
            Err(Error::Unsupported(_) | Error::MissingLibrary { .. }) => Vec::new(),
            // This happens with a cuFFT that is newer than the driver.
            Err(error) => {
                harness.run_part("cuFFT", |_| Err(Failure::Skipped(error.to_string())));
                Vec::new()
            }
        };
        if methods.is_empty() || harness.settings.all_methods {
            methods.extend(harness.methods(&GROUP_SIZES, |group_size| {
                let kernel =
                    harness.device.compile(&program::<T>(group_size))?.kernel("transform")?;
                let twiddles = harness.device.upload(&twiddles::<T>())?;
                Ok(Method::new(
                    format!("radix 8, groups of {group_size}"),
                    move |batch: &mut Batch<Self, T>| {
                        let args = [
                            batch.spectra.arg(),
                            batch.signals.arg(),
                            twiddles.arg(),
                            (count as u64).into(),
                            u32::from(batch.is_inverse).into(),
                        ];
                        kernel.launch_threads(count * THREADS, &args)
                    },
                ))
            })?);
        }
        Ok(methods)
    }
}
