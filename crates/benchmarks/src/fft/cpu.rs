//! Runs RustFFT, with a share of the signals on each core.

use num_complex::Complex;
use rankwise_compute::Cpu;
use rustfft::{FftNum, FftPlanner};

use super::problem::{Batch, Fft, POINTS, ROW};
use crate::failure::Result;
use crate::harness::{Harness, Method};
use crate::number::Real;

impl Fft for Cpu {
    fn methods<'a, T: Real + FftNum>(
        harness: &Harness<'a, Self>,
        _: usize,
    ) -> Result<Vec<Method<'a, Batch<Self, T>>>> {
        let cpu = harness.device;
        let mut planner = FftPlanner::<T>::new();
        let plans = [planner.plan_fft_forward(POINTS), planner.plan_fft_inverse(POINTS)];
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
