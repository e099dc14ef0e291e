//! Random samples of a parameter.
//!
//! A value depends only on the seed, the parameter's name and the sample's number. So neither more
//! samples nor another parameter change the values that have been drawn before.

use crate::Value;

/// Values are rounded, but no further than leaves this many different ones between the bounds.
const MIN_DISTINCT_VALUES: f64 = 500.0;
/// Up to this size, an `f64` holds every whole number.
const MAX_WHOLE_NUMBER: f64 = (1_u64 << 53) as f64;

#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Distribution {
    Choice(Vec<Value>),
    Numbers(Interval),
}

/// The numbers from `low` to `high`, both included.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Interval {
    pub low: f64,
    pub high: f64,
    pub is_logarithmic: bool,
    pub is_whole: bool,
}

impl Distribution {
    pub(crate) fn draw(&self, seed: u64, name: &str, sample: u32) -> Value {
        let inputs = [seed, sample.into()].into_iter().chain(name.bytes().map(u64::from));
        let bits = inputs.fold(0, |state, input| split_mix(state ^ input));
        let fraction = (bits >> 11) as f64 / MAX_WHOLE_NUMBER;
        match self {
            Self::Choice(values) => values[(fraction * values.len() as f64) as usize].clone(),
            Self::Numbers(interval) => Value::Literal(interval.at(fraction)),
        }
    }
}

/// One step of SplitMix64. It must never change, or a later release would draw other values for the
/// same job file, which is why no library's generator is used.
fn split_mix(state: u64) -> u64 {
    let mut bits = state.wrapping_add(0x9e37_79b9_7f4a_7c15);
    bits = (bits ^ bits >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    bits = (bits ^ bits >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ bits >> 31
}

impl Interval {
    pub(super) fn check(self) -> Result<Self, &'static str> {
        let is_exact = |bound: f64| bound.fract() == 0.0 && bound.abs() < MAX_WHOLE_NUMBER;
        if !(self.high - self.low).is_finite() {
            Err("its bounds must be finite numbers")
        } else if self.low >= self.high {
            Err("its first bound must be below its second")
        } else if self.is_logarithmic && self.low <= 0.0 {
            Err("its bounds must be above 0. They are the values themselves, not their logarithms")
        } else if self.is_whole && !(is_exact(self.low) && is_exact(self.high)) {
            Err("its bounds must be whole numbers of at most 15 digits")
        } else {
            Ok(self)
        }
    }

    /// Returns the number below which this `fraction` of all draws lie.
    fn at(self, fraction: f64) -> String {
        let Self { low, high, .. } = self;
        // Each whole number stands for all numbers up to the next one.
        let end = if self.is_whole { high + 1.0 } else { high };
        // The slope is by how much the number grows with the fraction.
        let (number, slope) = if self.is_logarithmic {
            let width = end.ln() - low.ln();
            let number = (low.ln() + fraction * width).exp();
            (number, number * width)
        } else {
            (low + fraction * (end - low), end - low)
        };
        if self.is_whole {
            return (number.floor().clamp(low, high) as i64).to_string();
        }
        // Adding zero turns -0 into 0.
        spelling(round(number, slope / MIN_DISTINCT_VALUES).clamp(low, high) + 0.0)
    }
}

/// Rounds to the largest power of ten that is not above `step`, and by way of text, so that the
/// result prints without stray digits.
fn round(number: f64, step: f64) -> f64 {
    let exponent = step.log10().floor();
    let rounded = format!("{:.0}e{exponent}", number / 10_f64.powf(exponent));
    rounded.parse().unwrap_or(number)
}

/// Always writes a decimal point, since YAML reads `3e-5` as a string, and avoids exponents for
/// the programs that read none.
fn spelling(number: f64) -> String {
    let is_short = number == 0.0 || (1e-12..1e15).contains(&number.abs());
    let text = if is_short { number.to_string() } else { format!("{number:e}") };
    let (mantissa, exponent) = text.split_at(text.find('e').unwrap_or(text.len()));
    if mantissa.contains('.') { text } else { format!("{mantissa}.0{exponent}") }
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;

    use super::*;

    fn draws(low: f64, high: f64, is_logarithmic: bool, is_whole: bool) -> Vec<String> {
        let numbers = Distribution::Numbers(Interval { low, high, is_logarithmic, is_whole });
        (0..3000).map(|sample| numbers.draw(0, "x", sample).to_string()).collect()
    }

    fn share_below(draws: &[String], limit: f64) -> f64 {
        let below = draws.iter().filter(|text| text.parse::<f64>().unwrap() < limit);
        below.count() as f64 / draws.len() as f64
    }

    #[test]
    fn draws_are_spread_evenly_and_have_few_digits() {
        for (low, high, is_logarithmic, median) in
            [(1e-5, 1e-1, true, 1e-3), (0.9, 0.999, false, 0.9495), (-2e4, 2e4, false, 0.0)]
        {
            let draws = draws(low, high, is_logarithmic, false);
            assert_eq!([share_below(&draws, low), share_below(&draws, high * 1.0001)], [0.0, 1.0]);
            assert!((share_below(&draws, median) - 0.5).abs() < 0.03);
            assert!(draws.iter().unique().count() > 450);
            for text in &draws {
                let digits = text.replace(['.', '-'], "");
                assert!(digits.trim_matches('0').len() <= 4 && text.contains('.'), "{text}");
            }
        }
    }

    #[test]
    fn whole_numbers_include_both_bounds_as_often_as_the_others() {
        let counts = draws(-1.0, 1.0, false, true).into_iter().counts();
        assert_eq!(counts.keys().sorted().join(" "), "-1 0 1");
        assert!(counts.values().all(|count| (900..1100).contains(count)), "{counts:?}");
    }

    #[test]
    fn extreme_bounds_still_give_numbers_between_them() {
        for (low, high) in [(5e-324, 1e-320), (1e-300, 1e308), (1.0, 1.0000000000000002)] {
            for is_logarithmic in [false, true] {
                for text in draws(low, high, is_logarithmic, false).iter().take(200) {
                    assert!((low..=high).contains(&text.parse().unwrap()), "{text}");
                }
            }
        }
    }
}
