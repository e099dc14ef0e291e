//! Batches of complex transforms through cuFFT.

use std::sync::LazyLock;

use cudarc::cufft::sys::{self, cufftResult as Status, cufftType as Type};

use super::{Cuda, Owned, Version};
use crate::error::During;
use crate::{Accelerator, Buffer, Error, Memory, Result, Scalar};

const SETTING_UP: &str = "setting up cuFFT";

/// A batch of transforms, on arrays whose real and imaginary parts are interleaved.
pub struct FftPlan<'a> {
    cuda: &'a Cuda,
    plan: Owned<sys::cufftHandle, Status>,
    bytes: usize,
    is_f64: bool,
}

impl<'a> FftPlan<'a> {
    pub fn plan<T: Scalar>(device: &'a Accelerator, points: usize, count: usize) -> Result<Self> {
        let cuda = device.require_cuda()?;
        version()?;
        if i32::try_from(points * count).is_err() {
            return Err(Error::Unsupported(
                "a cuFFT plan cannot have 2^31 points or more".to_owned(),
            ));
        }
        cuda.make_current()?;
        let is_f64 = size_of::<T>() == 8;
        let mut plan = 0;
        let kind = if is_f64 { Type::CUFFT_Z2Z } else { Type::CUFFT_C2C };
        // SAFETY: the pointer is to a live integer.
        unsafe { sys::cufftPlan1d(&raw mut plan, points as i32, kind, count as i32) }
            .during(SETTING_UP)?;
        let plan = Owned::new(plan, sys::cufftDestroy);
        Ok(Self { cuda, plan, bytes: 2 * points * count * size_of::<T>(), is_f64 })
    }

    /// Queues the transforms. An inverse transform is not scaled.
    pub fn run<T: Scalar>(
        &self,
        input: &Buffer<T>,
        output: &mut Buffer<T>,
        is_inverse: bool,
    ) -> Result<()> {
        assert_eq!(
            [input.len(), output.len()].map(|len| len * size_of::<T>()),
            [self.bytes; 2],
            "arrays of another plan"
        );
        let [input, output] = [input.handle(), output.handle()];
        let sign = if is_inverse { 1 } else { -1 };
        self.cuda.make_current()?;
        // SAFETY: both arrays have the plan's size.
        unsafe {
            if self.is_f64 {
                sys::cufftExecZ2Z(self.plan.0, input as *mut _, output as *mut _, sign)
            } else {
                sys::cufftExecC2C(self.plan.0, input as *mut _, output as *mut _, sign)
            }
        }
        .during("transforming with cuFFT")
    }
}

pub(super) fn version() -> Result<Version> {
    // SAFETY: loading cuFFT runs only its own initialisers.
    static PRESENT: LazyLock<bool> = LazyLock::new(|| unsafe { sys::is_culib_present() });
    if !*PRESENT {
        return Err(Error::not_found("cuFFT (libcufft.so)"));
    }
    let mut number = 0;
    // SAFETY: the pointer is to a live integer.
    unsafe { sys::cufftGetVersion(&raw mut number) }.during(SETTING_UP)?;
    Ok(Version { major: number / 1000, minor: number % 1000 / 100 })
}

impl During<()> for Status {
    fn during(self, action: &'static str) -> Result<()> {
        self.result().map_err(|_| Error::failed(action, format!("{self:?}")))
    }
}
