//! Compares every element of an output with its reference, quickly and in little memory.

use std::fmt;
use std::ops::Range;

use rankwise_compute::{Cpu, Memory, vectorized};

use crate::failure::{Failure, Result};
use crate::number::Value;

/// This many elements are fetched from a device at a time.
const BAND_ELEMENTS: usize = 1 << 21;
/// A flat array is checked as rows of this length.
const FLAT_ROW: usize = 4096;

/// The expected value of one element. No expectation accepts a NaN or an infinity.
pub(crate) trait Expectation<T>: fmt::Display {
    fn accepts(&self, found: T) -> bool;
}

pub(crate) struct Exactly<T>(pub T);

impl<T: Value> Expectation<T> for Exactly<T> {
    #[inline(always)]
    fn accepts(&self, found: T) -> bool {
        (found == self.0) & found.to_f64().is_finite()
    }
}

impl<T: Value> fmt::Display for Exactly<T> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{:?}", self.0)
    }
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Near {
    pub value: f64,
    pub tolerance: f64,
}

impl<T: Value> Expectation<T> for Near {
    #[inline(always)]
    fn accepts(&self, found: T) -> bool {
        ((found.to_f64() - self.value).abs() <= self.tolerance) & self.tolerance.is_finite()
    }
}

impl fmt::Display for Near {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{:?} +/- {:.1e}", self.value, self.tolerance)
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Checker<'a> {
    pub cpu: &'a Cpu,
    /// The number of wrong values to quote.
    pub max_examples: usize,
}

impl Checker<'_> {
    /// Checks a flat array against `expect(index)`.
    pub(crate) fn elements<T: Value, E: Expectation<T>>(
        self,
        output: &dyn Memory<T>,
        expect: impl Fn(usize) -> E + Sync,
    ) -> Result<()> {
        self.rows(output, FLAT_ROW, |row| (row * FLAT_ROW..(row + 1) * FLAT_ROW).map(&expect))
    }

    /// Checks a matrix against `expect(row)`, which yields that row's expectations.
    pub(crate) fn rows<T: Value, Row: Iterator<Item: Expectation<T>>>(
        self,
        output: &dyn Memory<T>,
        row_len: usize,
        expect: impl Fn(usize) -> Row + Sync,
    ) -> Result<()> {
        let mut wrong = Mismatches::default();
        for rows in bands(output.len().div_ceil(row_len), row_len) {
            let values = output.read(rows.start * row_len..output.len().min(rows.end * row_len))?;
            self.band(&mut wrong, rows.start, &values, row_len, &expect);
        }
        wrong.into_result(output.len())
    }

    /// Checks the rows from `first_row` on, which are in `values`, and adds to `wrong`.
    pub(crate) fn band<T: Value, Row: Iterator<Item: Expectation<T>>>(
        self,
        wrong: &mut Mismatches,
        first_row: usize,
        values: &[T],
        row_len: usize,
        expect: impl Fn(usize) -> Row + Sync,
    ) {
        let shares = self.cpu.map_chunks(values, row_len, |start, share| {
            let mut wrong = Mismatches::default();
            for (row, found) in (first_row + start / row_len..).zip(share.chunks(row_len)) {
                // Counting has no branch and vectorises; only a row that fails is looked at again.
                let correct = vectorized(
                    #[inline(always)]
                    || {
                        found
                            .iter()
                            .zip(expect(row))
                            .map(|(&found, expected)| usize::from(expected.accepts(found)))
                            .sum::<usize>()
                    },
                );
                if correct == found.len() {
                    continue;
                }
                wrong.count += found.len() - correct;
                for ((index, found), expected) in (row * row_len..).zip(found).zip(expect(row)) {
                    if wrong.examples.len() < self.max_examples && !expected.accepts(*found) {
                        wrong
                            .examples
                            .push(format!("output[{index}] is {found:?} instead of {expected}"));
                    }
                }
            }
            wrong
        });
        for share in shares {
            wrong.count += share.count;
            wrong.examples.extend(share.examples);
        }
        wrong.examples.truncate(self.max_examples);
    }
}

/// Splits `rows` rows into bands that are cheap to hold on the host.
pub(crate) fn bands(rows: usize, row_len: usize) -> impl Iterator<Item = Range<usize>> {
    let height = BAND_ELEMENTS.div_ceil(row_len);
    (0..rows).step_by(height).map(move |top| top..rows.min(top + height))
}

#[derive(Default)]
pub(crate) struct Mismatches {
    count: usize,
    examples: Vec<String>,
}

impl Mismatches {
    pub(crate) fn into_result(self, checked: usize) -> Result<()> {
        if self.count == 0 {
            return Ok(());
        }
        let verb = if self.count == 1 { "is" } else { "are" };
        let summary = format!("{} of {checked} output values {verb} wrong", self.count);
        Err(Failure::WrongResult([vec![summary], self.examples].concat().join("; ")))
    }
}

#[cfg(test)]
mod tests {
    use rankwise_compute::Device;

    use super::*;

    #[test]
    fn nothing_accepts_nan_or_infinity_even_if_the_reference_has_them_too() {
        for bad in [f64::NAN, f64::INFINITY, f64::NEG_INFINITY] {
            assert!(!Exactly(bad).accepts(bad));
            assert!(!Near { value: 1.0, tolerance: 1e300 }.accepts(bad));
            assert!(!Near { value: bad, tolerance: f64::INFINITY }.accepts(1.0));
            assert!(!Near { value: bad, tolerance: 1.0 }.accepts(bad));
        }
    }

    #[test]
    fn wrong_values_are_counted_across_bands_and_the_first_are_quoted() {
        let cpu = Cpu::open().unwrap();
        let len = BAND_ELEMENTS + FLAT_ROW + 5;
        let mut output = cpu.alloc::<u32>(len).unwrap();
        for (value, index) in output.iter_mut().zip(0..) {
            *value = index;
        }
        let check = |output: &dyn Memory<u32>| {
            Checker { cpu: &cpu, max_examples: 2 }.elements(output, |i| Exactly(i as u32))
        };
        assert_eq!(check(&output), Ok(()));

        for index in [0, BAND_ELEMENTS, len - 1] {
            output[index] = 7;
        }
        let message = format!(
            "3 of {len} output values are wrong; output[0] is 7 instead of 0; output[2097152] is 7 instead of 2097152"
        );
        assert_eq!(check(&output), Err(Failure::WrongResult(message)));
    }

    #[test]
    fn a_reference_that_ends_early_passes_nothing_beyond_its_end() {
        let cpu = Cpu::open().unwrap();
        let mut output = cpu.alloc::<u32>(4).unwrap();
        output.fill(0);
        assert!(
            Checker { cpu: &cpu, max_examples: 0 }
                .rows(&output, 4, |_| (0..3).map(|_| Exactly(0)))
                .is_err()
        );
    }
}
