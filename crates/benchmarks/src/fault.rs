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
        Ok(output.write(index, &[T::from_f64(self.corrupt(correct))])?)
    }

    fn corrupt(self, correct: f64) -> f64 {
        match self {
            // An unsigned output cannot hold -1, and would keep its correct 0.
            Self::OffByOne if correct == 0.0 => 1.0,
            Self::OffByOne => correct - correct.signum(),
            Self::Nan => f64::NAN,
            Self::Infinity => f64::INFINITY,
        }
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn off_by_one_changes_every_unsigned_value() {
        let corrupt = |value: u32| u32::from_f64(Fault::OffByOne.corrupt(value.into()));
        assert_eq!([0, 1, u32::MAX].map(corrupt), [1, 0, u32::MAX - 1]);
    }
}
