//! Faults that `--inject` causes on purpose, to show that the checks catch them.

use rankwise_compute::Memory;
use serde::{Deserialize, Serialize};
use strum::{EnumString, VariantArray, VariantNames};

use crate::failure::Result;
use crate::number::Value;

/// A fault for `bench`, which changes one output element between the last pass and the check.
#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    EnumString,
    VariantArray,
    VariantNames,
)]
#[strum(serialize_all = "kebab-case")]
pub enum Fault {
    OffByOne,
    Nan,
    Infinity,
}

impl Fault {
    pub(crate) fn inject<T: Value>(self, output: &mut dyn Memory<T>) -> Result<()> {
        let index = output.len() * 2 / 3;
        let correct = output.read(index..index + 1)?[0].to_f64();
        let wrong = match self {
            Self::OffByOne => correct - correct.signum(),
            Self::Nan => f64::NAN,
            Self::Infinity => f64::INFINITY,
        };
        Ok(output.write(index, &[T::from_f64(wrong)])?)
    }
}

/// A fault for the stress tests of `check`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, EnumString, VariantNames)]
#[strum(serialize_all = "kebab-case")]
pub enum StressFault {
    /// One bit of memory flips between writing a pattern and reading it back.
    FlippedBit,
    /// The last bit of one element of a matrix product is wrong.
    WrongBit,
    /// One element of a matrix product is NaN.
    Nan,
    /// The burn test's rate falls by 15%.
    Slow,
    /// The burn test never returns.
    Hang,
}
