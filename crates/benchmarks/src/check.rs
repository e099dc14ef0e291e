//! Compares every element of an output with its reference, quickly and in little memory.

use std::fmt;
use std::ops::Range;

use rankwise_compute::{Cpu, Memory, vectorized};

use crate::failure::{Failure, Result};
use crate::number::Value;

/// How many elements are fetched from a device at a time.
const BAND_ELEMENTS: usize = 1 << 21;
/// A flat array is checked as rows of this length.
const FLAT_ROW: usize = 4096;

/// What one element should be. No expectation admits a NaN or an infinity.
pub(crate) trait Expectation<T>: fmt::Display {
    fn admits(&self, found: T) -> bool;
}

pub(crate) struct Exactly<T>(pub T);

impl<T: Value> Expectation<T> for Exactly<T> {
    #[inline(always)]
    fn admits(&self, found: T) -> bool {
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
    fn admits(&self, found: T) -> bool {
        ((found.to_f64() - self.value).abs() <= self.tolerance) & self.tolerance.is_finite()
    }
}

impl fmt::Display for Near {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{:?} within {:.1e}", self.value, self.tolerance)
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Checker<'a> {
    pub cpu: &'a Cpu,
    /// How many wrong values to quote.
    pub listed: usize,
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
        wrong.verdict(output.len())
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
                let right = vectorized(
                    #[inline(always)]
                    || {
                        found
                            .iter()
                            .zip(expect(row))
                            .map(|(&found, e)| usize::from(e.admits(found)))
                            .sum::<usize>()
                    },
                );
                if right < found.len() {
                    wrong.count += found.len() - right;
                    let misses = (row * row_len..)
                        .zip(found.iter().zip(expect(row)))
                        .filter(|(_, (found, e))| !e.admits(**found));
                    let quotes = misses
                        .map(|(index, (found, e))| format!("[{index}] is {found:?}, not {e}"));
                    wrong.quotes.extend(quotes.take(self.listed - wrong.quotes.len()));
                }
            }
            wrong
        });
        for share in shares {
            wrong.count += share.count;
            wrong.quotes.extend(share.quotes);
        }
        wrong.quotes.truncate(self.listed);
    }
}

/// Splits `rows` rows into runs that are cheap to hold on the host.
pub(crate) fn bands(rows: usize, row_len: usize) -> impl Iterator<Item = Range<usize>> {
    let height = BAND_ELEMENTS.div_ceil(row_len);
    (0..rows).step_by(height).map(move |top| top..rows.min(top + height))
}

#[derive(Default)]
pub(crate) struct Mismatches {
    count: usize,
    quotes: Vec<String>,
}

impl Mismatches {
    pub(crate) fn verdict(self, checked: usize) -> Result<()> {
        if self.count == 0 {
            return Ok(());
        }
        let summary = format!("{} of {checked} values wrong", self.count);
        Err(Failure::Wrong([vec![summary], self.quotes].concat().join("; ")))
    }
}

#[cfg(test)]
mod tests {
    use rankwise_compute::Device;

    use super::*;

    #[test]
    fn nothing_admits_nan_or_infinity_even_if_the_reference_has_them_too() {
        for bad in [f64::NAN, f64::INFINITY, f64::NEG_INFINITY] {
            assert!(!Exactly(bad).admits(bad));
            assert!(!Near { value: 1.0, tolerance: 1e300 }.admits(bad));
            assert!(!Near { value: bad, tolerance: f64::INFINITY }.admits(1.0));
            assert!(!Near { value: bad, tolerance: 1.0 }.admits(bad));
        }
    }

    #[test]
    fn wrong_values_are_counted_across_bands_and_the_first_are_quoted() {
        let cpu = Cpu::open().unwrap();
        let len = BAND_ELEMENTS + FLAT_ROW + 5;
        let mut output = cpu.alloc::<u32>(len).unwrap();
        output.iter_mut().zip(0..).for_each(|(value, index)| *value = index);
        let check = |output: &dyn Memory<u32>| {
            Checker { cpu: &cpu, listed: 2 }.elements(output, |i| Exactly(i as u32))
        };
        assert_eq!(check(&output), Ok(()));

        for index in [0, BAND_ELEMENTS, len - 1] {
            output[index] = 7;
        }
        let message =
            format!("3 of {len} values wrong; [0] is 7, not 0; [2097152] is 7, not 2097152");
        assert_eq!(check(&output), Err(Failure::Wrong(message)));
    }

    #[test]
    fn a_reference_that_ends_early_passes_nothing_beyond_its_end() {
        let cpu = Cpu::open().unwrap();
        let mut output = cpu.alloc::<u32>(4).unwrap();
        output.fill(0);
        assert!(
            Checker { cpu: &cpu, listed: 0 }
                .rows(&output, 4, |_| (0..3).map(|_| Exactly(0)))
                .is_err()
        );
    }
}
