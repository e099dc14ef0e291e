//! The number formats that matrices are multiplied in.

use float8::F8E4M3;
use half::{bf16, f16};
use rankwise_model::bench::Precision;

use crate::number::Value;

/// The format of A and B.
pub(crate) trait Format: Value {
    const FORMAT: Precision;
    /// The format of C.
    type Result: Value;
    /// True if B is stored by columns. Matrix units are fastest that way, and take fp8 in no other.
    const B_BY_COLUMNS: bool = !matches!(Self::FORMAT, Precision::F32 | Precision::F64);
}

impl Format for f32 {
    const FORMAT: Precision = Precision::F32;
    type Result = f32;
}

impl Format for f64 {
    const FORMAT: Precision = Precision::F64;
    type Result = f64;
}

impl Format for Tf32 {
    const FORMAT: Precision = Precision::Tf32;
    type Result = f32;
}

impl Format for f16 {
    const FORMAT: Precision = Precision::F16;
    type Result = f16;
}

impl Format for bf16 {
    const FORMAT: Precision = Precision::Bf16;
    type Result = bf16;
}

impl Format for F8E4M3 {
    const FORMAT: Precision = Precision::Fp8;
    type Result = bf16;
}

/// Bounds the rounding error in a sum of `k` products of values in [-1, 1).
///
/// With random signs the partial sums grow like the square root of k, and so does the number of
/// rounding errors that do not cancel. The bound for FMA units is some forty standard deviations.
pub(super) fn sum_tolerance(format: Precision, k: usize) -> f64 {
    let k = k as f64;
    match format {
        Precision::F64 => 4.0 * k * f64::ROUNDOFF,
        Precision::F32 => 4.0 * k * f32::ROUNDOFF,
        // Matrix units truncate instead of rounding, so their errors add up.
        Precision::Tf32 | Precision::F16 | Precision::Bf16 => (64.0 + k.sqrt()) * k * f32::ROUNDOFF,
        // They add fp8 products with about 14 bits, and move to f32 only every so often.
        Precision::Fp8 => k.sqrt() / 256.0,
    }
}

macro_rules! short_values {
    ($($kind:ty: $mantissa_bits:literal),*) => {$(
        impl Value for $kind {
            const ROUNDOFF: f64 = 1.0 / (1 << $mantissa_bits) as f64;
            #[inline(always)]
            fn to_f64(self) -> f64 {
                self.to_f32().into()
            }
            fn from_f64(value: f64) -> Self {
                Self::from_f32(value as f32)
            }
        }
    )*};
}

short_values!(Tf32: 11, f16: 11, bf16: 8, F8E4M3: 4);

/// An f32 without the low bits that the hardware would drop, so that the reference sees the same
/// inputs as the GPU.
#[derive(Debug, Clone, Copy, PartialEq, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(transparent)]
pub(super) struct Tf32(f32);

impl Tf32 {
    fn from_f32(value: f32) -> Self {
        Self(f32::from_bits(value.to_bits() & !0x1fff))
    }

    fn to_f32(self) -> f32 {
        self.0
    }
}
