//! Floating-point formats.

use serde::{Deserialize, Serialize};

#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    strum::Display,
    strum::EnumString,
    strum::VariantArray,
    strum::VariantNames,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum Precision {
    F32,
    F64,
    /// NVIDIA's matrix format: the range of f32 with the 10-bit mantissa of f16.
    Tf32,
    F16,
    Bf16,
    /// The 8-bit format E4M3.
    Fp8,
}
