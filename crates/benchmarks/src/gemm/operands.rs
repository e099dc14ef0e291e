//! Random matrices whose whole product is cheap to know.
//!
//! A repeats 257 random rows and B 263 random columns, so C has only 257 x 263 distinct values and
//! each of its elements can be checked. Both periods are prime and longer than any tile: no tile
//! holds a value twice, and no wrong stride lands on an equal one.

use rankwise_compute::{Memory, vectorized};

use super::formats::{Format, sum_tolerance};
use crate::check::{Checker, Near, bands};
use crate::failure::Result;
use crate::number::Value;
use crate::random::Random;

const DISTINCT_ROWS: usize = 257;
const DISTINCT_COLUMNS: usize = 263;

/// A is m x k, B is k x n, and C is m x n.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Dimensions {
    pub m: usize,
    pub n: usize,
    pub k: usize,
}

pub(super) struct Operands<F> {
    size: Dimensions,
    rows_of_a: Vec<Vec<F>>,
    columns_of_b: Vec<Vec<F>>,
}

impl<F: Format> Operands<F> {
    pub(super) fn new(size: Dimensions, seed: u64) -> Self {
        let Dimensions { m, n, k } = size;
        let lines = |array, count: usize| {
            let random = Random::signed(seed, array);
            (0..count)
                .map(|line| (line * k..(line + 1) * k).map(|i| F::from_f64(random.at(i))).collect())
                .collect()
        };
        Self {
            size,
            rows_of_a: lines(0, m.min(DISTINCT_ROWS)),
            columns_of_b: lines(1, n.min(DISTINCT_COLUMNS)),
        }
    }

    pub(super) fn write_a(&self, a: &mut dyn Memory<F>) -> Result<()> {
        write_lines(a, self.size.k, |row, out| out.extend(&self.rows_of_a[row % DISTINCT_ROWS]))
    }

    pub(super) fn write_b(&self, b: &mut dyn Memory<F>) -> Result<()> {
        let Dimensions { n, k, .. } = self.size;
        if F::B_BY_COLUMNS {
            return write_lines(b, k, |column, out| {
                out.extend(&self.columns_of_b[column % DISTINCT_COLUMNS])
            });
        }
        write_lines(b, n, |row, out| {
            let period: Vec<F> = self.columns_of_b.iter().map(|column| column[row]).collect();
            for done in (0..n).step_by(period.len()) {
                out.extend(&period[..period.len().min(n - done)]);
            }
        })
    }

    pub(super) fn check(&self, checker: Checker, c: &dyn Memory<F::Result>) -> Result<()> {
        let Dimensions { n, k, .. } = self.size;
        let widen = |line: &Vec<F>| line.iter().map(|value| value.to_f64()).collect::<Vec<_>>();
        let columns: Vec<_> = self.columns_of_b.iter().map(widen).collect();
        let sum_error = sum_tolerance(F::FORMAT, k);
        let near =
            |value: f64| Near { value, tolerance: sum_error + value.abs() * F::Result::ROUNDOFF };
        let product = checker.cpu.map_chunks(&self.rows_of_a, 1, |_, rows| {
            let row_of_c = |row: Vec<f64>| {
                columns.iter().map(|column| near(dot(&row, column))).collect::<Vec<_>>()
            };
            rows.iter().map(widen).map(row_of_c).collect::<Vec<_>>()
        });
        let product: Vec<_> = product.into_iter().flatten().collect();
        checker.rows(c, n, |row| product[row % DISTINCT_ROWS].iter().copied().cycle())
    }
}

/// Fills a matrix by bands, where `line(index, out)` appends one line of `len` elements.
fn write_lines<F: Value>(
    matrix: &mut dyn Memory<F>,
    len: usize,
    line: impl Fn(usize, &mut Vec<F>),
) -> Result<()> {
    let mut band = Vec::new();
    for lines in bands(matrix.len() / len, len) {
        band.clear();
        for index in lines.clone() {
            line(index, &mut band);
        }
        matrix.write(lines.start * len, &band)?;
    }
    Ok(())
}

fn dot(a: &[f64], b: &[f64]) -> f64 {
    const LANES: usize = 32;
    let ((a, a_tail), (b, b_tail)) = (a.as_chunks::<LANES>(), b.as_chunks::<LANES>());
    let sums = vectorized(
        #[inline(always)]
        || {
            a.iter()
                .zip(b)
                .fold([0.0; LANES], |sums, (a, b)| std::array::from_fn(|i| sums[i] + a[i] * b[i]))
        },
    );
    sums.into_iter().chain(a_tail.iter().zip(b_tail).map(|(a, b)| a * b)).sum()
}

#[cfg(test)]
mod tests {
    use rankwise_compute::{Cpu, Device};

    use super::super::formats::Tf32;
    use super::*;

    /// Checks a textbook f32 product of the matrices as written, after `spoil` changed each input.
    fn textbook_product_passes<F: Format<Result = f32>>(spoil: impl Fn(f32) -> f32) -> bool {
        let cpu = Cpu::open().unwrap();
        let size @ Dimensions { m, n, k } = Dimensions { m: 260, n: 270, k: 300 };
        let operands = Operands::<F>::new(size, 5);
        let (mut a, mut b, mut c) =
            (cpu.alloc(m * k).unwrap(), cpu.alloc(k * n).unwrap(), cpu.alloc(m * n).unwrap());
        operands.write_a(&mut a).unwrap();
        operands.write_b(&mut b).unwrap();
        let input = |value: F| spoil(value.to_f64() as f32);
        for (index, c) in c.iter_mut().enumerate() {
            let (row, column) = (index / n, index % n);
            let b_at = |i| b[if F::B_BY_COLUMNS { column * k + i } else { i * n + column }];
            *c = (0..k).map(|i| input(a[row * k + i]) * input(b_at(i))).sum();
        }
        operands.check(Checker { cpu: &cpu, max_examples: 1 }, &c).is_ok()
    }

    #[test]
    fn the_textbook_product_passes_in_both_layouts_of_b() {
        assert!(textbook_product_passes::<f32>(|x| x));
        assert!(textbook_product_passes::<Tf32>(|x| x));
    }

    #[test]
    fn tf32_cannot_pass_for_f32() {
        assert!(!textbook_product_passes::<f32>(|x| Tf32::from_f64(x.into()).to_f64() as f32));
    }
}
