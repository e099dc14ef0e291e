//! The GPUs of one rank: a whole number, or a fraction of one.

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

const MAX_RANKS_ON_GPU: f64 = 1000.0;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum GpuAmount {
    Whole(u32),
    /// Up to this many ranks use one GPU.
    SharedBy(u32),
}

impl GpuAmount {
    /// Returns the number of GPUs that a rank sees.
    pub fn visible(self) -> u32 {
        self.for_ranks(1)
    }

    /// Returns the whole GPUs that this many ranks need.
    pub fn for_ranks(self, ranks: u32) -> u32 {
        match self {
            Self::Whole(each) => each.saturating_mul(ranks),
            Self::SharedBy(sharers) => ranks.div_ceil(sharers),
        }
    }

    /// Returns how many ranks these GPUs are enough for, or `None` if a rank needs none.
    pub(super) fn ranks_on(self, gpus: u32) -> Option<u32> {
        match self {
            Self::Whole(each) => gpus.checked_div(each),
            Self::SharedBy(sharers) => Some(gpus.saturating_mul(sharers)),
        }
    }

    fn of_number(number: f64) -> Option<Self> {
        if (0.0..=u32::MAX.into()).contains(&number) && number.fract() == 0.0 {
            return Some(Self::Whole(number as u32));
        }
        // The margin makes 0.167 a sixth.
        let sharers = (number.recip() + 0.05).floor();
        (2.0..=MAX_RANKS_ON_GPU).contains(&sharers).then_some(Self::SharedBy(sharers as u32))
    }

    fn number(self) -> f64 {
        match self {
            Self::Whole(count) => count.into(),
            Self::SharedBy(sharers) => f64::from(sharers).recip(),
        }
    }
}

fn refusal(written: impl fmt::Display) -> String {
    format!(
        "a rank cannot have {written} GPUs. Write a whole number, or a fraction such as 0.5 or 0.25 \
         for two or four ranks on one GPU. For other ratios, set gpus-per-node."
    )
}

impl FromStr for GpuAmount {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        text.parse().ok().and_then(Self::of_number).ok_or_else(|| refusal(text))
    }
}

impl fmt::Display for GpuAmount {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Whole(count) => count.fmt(f),
            Self::SharedBy(sharers) => write!(f, "1/{sharers}"),
        }
    }
}

impl Serialize for GpuAmount {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match *self {
            Self::Whole(count) => serializer.serialize_u32(count),
            Self::SharedBy(_) => serializer.serialize_f64(self.number()),
        }
    }
}

impl<'de> Deserialize<'de> for GpuAmount {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let number = f64::deserialize(deserializer)?;
        Self::of_number(number).ok_or_else(|| Error::custom(refusal(number)))
    }
}

impl JsonSchema for GpuAmount {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        "GpuAmount".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "number", "minimum": 0})
    }
}

#[cfg(test)]
mod tests {
    use super::GpuAmount::*;
    use super::*;

    #[test]
    fn a_fraction_is_the_number_of_ranks_that_fit_on_a_gpu() {
        for (text, amount) in
            [("2", Whole(2)), ("0.5", SharedBy(2)), ("0.3", SharedBy(3)), ("0.167", SharedBy(6))]
        {
            assert_eq!(text.parse(), Ok(amount));
            let stored = serde_json::to_string(&amount).unwrap();
            assert_eq!(serde_json::from_str::<GpuAmount>(&stored).unwrap(), amount);
        }
        for text in ["0.75", "1.5", "-1", "-0.5", "1e-9", "nan", "inf", "half"] {
            assert!(text.parse::<GpuAmount>().is_err(), "{text}");
        }
    }
}
