//! LU factorisation with partial pivoting, by the recursion of LAPACK's `getrf2`.
//!
//! Halving the columns again and again turns nearly all of the work into matrix products.

use std::array;
use std::hint::black_box;

use gemm_common::gemm::{DEFAULT_RHS_PACKING_THRESHOLD, set_rhs_packing_threshold};
use rankwise_compute::{Cpu, vectorized};

use crate::host_matrix::Update::Subtract;
use crate::host_matrix::{Block, BlockMut, multiply, threads_for};
use crate::number::Real;

/// The recursion ends at this many columns.
const LEAF: usize = 8;
/// An element that comes from memory takes as long as about this many multiply-adds.
const MEMORY_COST: usize = 16;

/// The factors of P A = L U. L has ones on its diagonal, and shares one matrix with U.
pub(super) struct Lu<'a, T> {
    cpu: &'a Cpu,
    factors: BlockMut<'a, T>,
    /// Step `i` has swapped row `i` with the row that is `pivots[i]` further down.
    pivots: Vec<usize>,
}

impl<'a, T: Real> Lu<'a, T> {
    /// Overwrites the square matrix `a` with its factors.
    pub(super) fn new(cpu: &'a Cpu, a: &'a mut [T], order: usize) -> Self {
        // Packing B costs these products more than it saves, and the gemm benchmark may have turned it on.
        set_rhs_packing_threshold(DEFAULT_RHS_PACKING_THRESHOLD);
        let mut factors = BlockMut::new(a, order);
        let mut pivots = vec![0; order];
        factorise(cpu, factors.view_mut(), &mut pivots);
        Self { cpu, factors, pivots }
    }

    /// Replaces the right-hand side `b` by the solution of A x = b.
    pub(super) fn solve(&self, b: &mut [T]) {
        let mut b = BlockMut::new(b, self.pivots.len());
        swap_rows(b.view_mut(), &self.pivots);
        solve_lower(self.cpu, self.cpu.threads(), self.factors.view(), b.view_mut());
        solve_upper(self.cpu, self.factors.view(), b);
    }
}

/// Computes C = C - A B on up to `max_threads` threads.
pub(super) fn subtract_product<T: Real>(
    cpu: &Cpu,
    max_threads: usize,
    c: BlockMut<T>,
    a: Block<T>,
    b: Block<T>,
) {
    let work = a.rows() * a.columns() * b.columns().max(MEMORY_COST);
    multiply(cpu, threads_for(cpu, work).min(max_threads), c, Subtract, a, b);
}

/// Splits `len` near its middle, at a multiple of the leaf size if it is longer than a leaf.
fn half(len: usize) -> usize {
    if len > LEAF { (len / 2).next_multiple_of(LEAF) } else { len / 2 }
}

/// Factorises a panel that has at least as many rows as columns.
fn factorise<T: Real>(cpu: &Cpu, panel: BlockMut<T>, pivots: &mut [usize]) {
    if pivots.len() <= LEAF {
        return vectorized(
            #[inline(always)]
            || factorise_leaf(panel, pivots),
        );
    }
    let half = half(pivots.len());
    let (left_pivots, right_pivots) = pivots.split_at_mut(half);
    let (mut left, mut right) = panel.split_columns(half);
    factorise(cpu, left.view_mut(), left_pivots);

    let (l11, l21) = left.split_rows(half);
    let threads = threads_for(cpu, half * right.columns() * (half / 2 + 4 * MEMORY_COST));
    right.view_mut().for_each_tile(cpu, [1, threads], &|_, _, mut columns| {
        swap_rows(columns.view_mut(), left_pivots);
        solve_lower(cpu, 1, l11.view(), columns.split_rows(half).0);
    });
    let (u12, mut a22) = right.split_rows(half);
    subtract_product(cpu, cpu.threads(), a22.view_mut(), l21.view(), u12.view());
    factorise(cpu, a22, right_pivots);
    l21.for_each_tile(cpu, [1, threads], &|_, _, columns| swap_rows(columns, right_pivots));
}

/// Factorises a narrow panel by Gaussian elimination.
#[inline(always)]
fn factorise_leaf<T: Real>(mut panel: BlockMut<T>, pivots: &mut [usize]) {
    for (step, pivot) in pivots.iter_mut().enumerate() {
        *pivot = index_of_largest(&panel.column(step)[step..]);
        swap_rows(panel.view_mut().split_rows(step).1, &[*pivot]);
        let (mut done, mut rest) = panel.view_mut().split_columns(step + 1);
        let column = done.column_mut(step);
        let reciprocal = T::from_f64(1.0 / column[step].to_f64());
        let multipliers = &mut column[step + 1..];
        for multiplier in multipliers.iter_mut() {
            *multiplier = *multiplier * reciprocal;
        }
        for index in 0..rest.columns() {
            let (above, below) = rest.column_mut(index).split_at_mut(step + 1);
            subtract_multiple(below, above[step], multipliers);
        }
    }
}

/// Finds the element of the largest magnitude. Magnitudes are ordered like their bits, and the
/// maximum of integers vectorises.
#[inline(always)]
fn index_of_largest<T: Real>(values: &[T]) -> usize {
    const CHUNK: usize = 256;
    let magnitude = |value: &T| value.to_f64().abs().to_bits();
    let mut largest = 0;
    let mut start = 0;
    for (index, chunk) in values.chunks(CHUNK).enumerate() {
        let in_chunk = chunk.iter().map(magnitude).fold(0, u64::max);
        if in_chunk > largest {
            largest = in_chunk;
            start = index * CHUNK;
        }
    }
    start + values[start..].iter().take_while(|value| magnitude(value) != largest).count()
}

#[inline(always)]
fn subtract_multiple<T: Real>(values: &mut [T], factor: T, others: &[T]) {
    for (value, &other) in values.iter_mut().zip(others) {
        *value = *value - factor * other;
    }
}

fn swap_rows<T: Real>(mut block: BlockMut<T>, pivots: &[usize]) {
    for index in 0..block.columns() {
        let column = block.column_mut(index);
        // Where the swaps touch most cache lines, reading the lines in order lets the hardware prefetch.
        let per_line = 64 / size_of::<T>();
        if 2 * per_line * pivots.len() > column.len() {
            for value in column.iter().step_by(per_line) {
                black_box(*value);
            }
        }
        for (row, distance) in pivots.iter().enumerate() {
            column.swap(row, row + distance);
        }
    }
}

/// Solves L X = B in place, where L is the lower triangle of `l` with ones on its diagonal.
fn solve_lower<T: Real>(cpu: &Cpu, max_threads: usize, l: Block<T>, b: BlockMut<T>) {
    if l.rows() == 1 {
        return;
    }
    if l.rows() == LEAF {
        return solve_lower_leaf(l, b);
    }
    let half = half(l.rows());
    let (left, right) = l.split_columns(half);
    let (l11, l21) = left.split_rows(half);
    let (mut top, mut bottom) = b.split_rows(half);
    solve_lower(cpu, max_threads, l11, top.view_mut());
    subtract_product(cpu, max_threads, bottom.view_mut(), l21, top.view());
    solve_lower(cpu, max_threads, right.split_rows(half).1, bottom);
}

/// Does [`solve_lower`] for a triangle of a fixed size, whose loops the compiler unrolls.
fn solve_lower_leaf<T: Real>(l: Block<T>, mut b: BlockMut<T>) {
    let l: [[T; LEAF]; LEAF] = array::from_fn(|column| array::from_fn(|row| l.column(column)[row]));
    for index in 0..b.columns() {
        let x = &mut b.column_mut(index)[..LEAF];
        for row in 1..LEAF {
            x[row] = (0..row).fold(x[row], |rest, column| rest - l[column][row] * x[column]);
        }
    }
}

/// Solves U x = b in place for one column, where U is the upper triangle of `u`.
fn solve_upper<T: Real>(cpu: &Cpu, u: Block<T>, mut b: BlockMut<T>) {
    if u.rows() == 1 {
        let x = &mut b.column_mut(0)[0];
        *x = T::from_f64(x.to_f64() / u.column(0)[0].to_f64());
        return;
    }
    let half = u.rows() / 2;
    let (left, right) = u.split_columns(half);
    let (u12, u22) = right.split_rows(half);
    let (mut top, mut bottom) = b.split_rows(half);
    solve_upper(cpu, u22, bottom.view_mut());
    subtract_product(cpu, cpu.threads(), top.view_mut(), u12, bottom.view());
    solve_upper(cpu, left.split_rows(half).0, top);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_matrix_with_zeros_on_its_diagonal_is_solved_by_pivoting() {
        let cpu = Cpu::open().unwrap();
        for order in [2, 7, 8, 9, 300] {
            // Row i has its only element, i + 1, in the next column.
            let mut a = vec![0.0; order * order];
            for row in 0..order {
                a[(row + 1) % order * order + row] = (row + 1) as f64;
            }
            let mut b: Vec<_> =
                (0..order).map(|row| ((row + 1) * ((row + 1) % order)) as f64).collect();
            Lu::new(&cpu, &mut a, order).solve(&mut b);
            assert!(b.into_iter().eq((0..order).map(|row| row as f64)), "order {order}");
        }
    }
}
