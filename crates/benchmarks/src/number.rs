//! The element types that benchmarks compute with.

use std::fmt::Debug;
use std::ops::{Add, Mul, Sub};

use gemm_common::Parallelism;
use pulp::Simd;
use rankwise_compute::{Element, Scalar, page_bytes};
use rankwise_model::bench::Precision;

/// An element type that a check can compare.
pub(crate) trait Value: Element + PartialEq + Debug {
    /// The largest relative error of rounding to this type.
    const ROUNDOFF: f64;
    fn to_f64(self) -> f64;
    fn from_f64(value: f64) -> Self;
}

macro_rules! primitive_values {
    ($($kind:ty: $roundoff:expr),*) => {$(
        impl Value for $kind {
            const ROUNDOFF: f64 = $roundoff;
            #[inline(always)]
            fn to_f64(self) -> f64 {
                self as f64
            }
            #[inline(always)]
            fn from_f64(value: f64) -> Self {
                value as Self
            }
        }
    )*};
}

primitive_values!(f32: f32::EPSILON as f64 / 2.0, f64: f64::EPSILON / 2.0, u32: 0.0, u64: 0.0);

/// The signature of the `gemm` crates' matrix product.
#[rustfmt::skip]
type GemmKernel<T> = unsafe fn(
    usize, usize, usize,
    *mut T, isize, isize, bool,
    *const T, isize, isize,
    *const T, isize, isize,
    T, T, bool, bool, bool, Parallelism,
);

/// The types that every benchmark supports: f32 and f64.
pub(crate) trait Real:
    Value + Scalar + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self>
{
    const PRECISION: Precision;
    const MANTISSA_BITS: u32;
    const SHOC_PRECISION: &str =
        if matches!(Self::PRECISION, Precision::F32) { "SP" } else { "DP" };
    /// A full SIMD register of this type.
    type Vector<S: Simd>: Element;

    /// Names a SHOC row that has a suffix only in f64.
    fn shoc_name(test: &str) -> String {
        if Self::PRECISION == Precision::F32 { test.to_owned() } else { format!("{test}-DP") }
    }

    /// Returns the fastest matrix product for this CPU.
    fn gemm_kernel() -> GemmKernel<Self>;

    /// Returns `self * factor + addend`, rounded once.
    fn fma(self, factor: Self, addend: Self) -> Self;
    fn splat<S: Simd>(self, simd: S) -> Self::Vector<S>;
    fn vector_fma<S: Simd>(
        simd: S,
        x: Self::Vector<S>,
        factor: Self::Vector<S>,
        addend: Self::Vector<S>,
    ) -> Self::Vector<S>;
}

macro_rules! real {
    ($kind:ty, $precision:ident, $vector:ident, $splat:ident, $fma:ident, $gemm:path) => {
        impl Real for $kind {
            const PRECISION: Precision = Precision::$precision;
            const MANTISSA_BITS: u32 = <$kind>::MANTISSA_DIGITS;
            type Vector<S: Simd> = S::$vector;

            fn gemm_kernel() -> GemmKernel<Self> {
                $gemm()
            }
            #[inline(always)]
            fn fma(self, factor: Self, addend: Self) -> Self {
                self.mul_add(factor, addend)
            }
            #[inline(always)]
            fn splat<S: Simd>(self, simd: S) -> S::$vector {
                simd.$splat(self)
            }
            #[inline(always)]
            fn vector_fma<S: Simd>(
                simd: S,
                x: S::$vector,
                factor: S::$vector,
                addend: S::$vector,
            ) -> S::$vector {
                simd.$fma(x, factor, addend)
            }
        }
    };
}

real!(f32, F32, f32s, splat_f32s, mul_add_f32s, gemm_f32::gemm::f32::get_gemm_fn);
real!(f64, F64, f64s, splat_f64s, mul_add_f64s, gemm_f64::gemm::f64::get_gemm_fn);

/// Counts the `T`s in a page. Threads split arrays on page boundaries.
pub(crate) fn elements_per_page<T>() -> usize {
    page_bytes() / size_of::<T>()
}

/// Counts the `T`s in the widest load or store of a GPU thread, which is called a pack.
pub(crate) const fn widest_pack<T>() -> usize {
    16 / size_of::<T>()
}

/// The widest pack that divides each of `lengths`, so that every row starts on one.
pub(crate) fn widest_pack_dividing<T>(lengths: &[usize]) -> usize {
    lengths.iter().fold(widest_pack::<T>(), |lanes, length| lanes.min(1 << length.trailing_zeros()))
}
