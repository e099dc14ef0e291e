//! Ranges of numbers that may be negative or have a fraction.
//!
//! They are computed in decimal, so the third value of `0.1-0.5:0.1` is 0.3 and not
//! 0.30000000000000004.

use super::{MAX_TASKS, too_many_tasks};
use crate::Value;

/// The number `digits` / 10 ^ `places`.
#[derive(Debug, Clone, Copy)]
pub(super) struct Decimal {
    digits: i128,
    places: u32,
}

#[derive(Clone, Copy)]
pub(super) enum End {
    Included(Decimal),
    Excluded(Decimal),
}

impl Decimal {
    pub(super) const ZERO: Self = Self { digits: 0, places: 0 };
    pub(super) const ONE: Self = Self { digits: 1, places: 0 };

    /// Parses a number such as `-2`, `0.25` or `1e-4`.
    pub(super) fn parse(text: &str) -> Option<Self> {
        let text = text.trim();
        text.parse::<f64>().ok()?;
        let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let digits = format!("{whole}{fraction}").parse().ok()?;
        let places = fraction.len() as i64 - i64::from(exponent.parse::<i16>().ok()?);
        let zeros = 10_i128.checked_pow(places.min(0).unsigned_abs() as u32)?;
        Some(Self { digits: zeros.checked_mul(digits)?, places: places.max(0) as u32 })
    }

    pub(super) fn is_whole(self) -> bool {
        self.places == 0
    }

    pub(super) fn is_zero(self) -> bool {
        self.digits == 0
    }

    pub(super) fn is_positive(self) -> bool {
        self.digits > 0
    }

    fn digits_with(self, places: u32) -> Option<i128> {
        10_i128.checked_pow(places - self.places)?.checked_mul(self.digits)
    }

    /// Leaves out trailing zeros, so that a value keeps its spelling when the step is made finer.
    fn spelling(self) -> String {
        if self.is_whole() {
            return self.digits.to_string();
        }
        let places = self.places as usize;
        let padded = format!("{:0width$}", self.digits.unsigned_abs(), width = places + 1);
        let (whole, fraction) = padded.split_at(padded.len() - places);
        let sign = if self.digits < 0 { "-" } else { "" };
        format!("{sign}{whole}.{:0<1}", fraction.trim_end_matches('0'))
    }
}

/// Returns the numbers from `first` to `end`. The `step` must not be zero.
pub(super) fn range(first: Decimal, end: End, step: Decimal) -> Result<Vec<Value>, String> {
    let (End::Included(bound) | End::Excluded(bound)) = end;
    let places = first.places.max(bound.places).max(step.places);
    let in_whole_numbers = || {
        let first = first.digits_with(places)?;
        let step = step.digits_with(places)?;
        let distance = bound.digits_with(places)?.checked_sub(first)?.checked_mul(step.signum())?;
        let reach = distance.checked_sub(matches!(end, End::Excluded(_)).into())?;
        Some((first, step, reach.div_euclid(step.checked_abs()?).checked_add(1)?))
    };
    let (first, step, count) = in_whole_numbers()
        .ok_or("this range needs more than 38 digits. Write its values as a list.")?;
    if count > MAX_TASKS.into() {
        return Err(too_many_tasks(count));
    }
    let value = |at| Value::Literal(Decimal { digits: first + at * step, places }.spelling());
    Ok((0..count).map(value).collect())
}
