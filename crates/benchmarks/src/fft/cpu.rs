//! Runs RustFFT, with a share of the signals on each core.

use std::sync::Arc;

use num_complex::Complex;
use rankwise_compute::Cpu;
use rustfft::algorithm::Radix4;
use rustfft::{FftDirection, FftNum, FftPlannerAvx, FftPlannerNeon};

use super::problem::{Batch, Fft, POINTS, ROW};
use crate::failure::Result;
use crate::harness::{Harness, Method};
use crate::number::Real;

/// Chooses as `FftPlanner` would, without compiling its scalar algorithms for every other length.
fn plan<T: FftNum>(direction: FftDirection) -> Arc<dyn rustfft::Fft<T>> {
    if let Ok(mut planner) = FftPlannerAvx::new() {
        planner.plan_fft(POINTS, direction)
    } else if let Ok(mut planner) = FftPlannerNeon::new() {
        planner.plan_fft(POINTS, direction)
    } else {
        Arc::new(Radix4::new(POINTS, direction))
    }
}

impl Fft for Cpu {
    fn methods<'a, T: Real + FftNum>(
        harness: &Harness<'a, Self>,
        _: usize,
    ) -> Result<Vec<Method<'a, Batch<Self, T>>>> {
        let cpu = harness.device;

        let plans = [FftDirection::Forward, FftDirection::Inverse].map(plan::<T>);
        Ok(vec![Method::new(
            "RustFFT",
            move |Batch { signals, spectra, is_inverse, .. }: &mut Batch<Self, T>| {
                let plan = &plans[usize::from(*is_inverse)];
                cpu.map_chunks_mut(spectra, ROW, |start, spectra| {
                    let mut scratch = vec![
                        Complex::<T>::new(T::zeroed(), T::zeroed());
                        plan.get_immutable_scratch_len()
                    ];
                    let signals = bytemuck::cast_slice(&signals[start..][..spectra.len()]);
                    plan.process_immutable_with_scratch(
                        signals,
                        bytemuck::cast_slice_mut(spectra),
                        &mut scratch,
                    );
                });
                Ok(())
            },
        )])
    }
}
