//! Solves with faer's LU with partial pivoting, in f64 or in f32 with iterative refinement.

use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::lu::partial_pivoting::{factor, solve};
use faer::linalg::matmul::matmul;
use faer::traits::ComplexField;
use faer::{Accum, MatMut, MatRef, Par};
use rankwise_compute::{Cpu, Device, HostBuffer, Result};
use rankwise_model::bench::Precision;

use super::solver::{Arrays, Solve};
use super::system::norm;
use crate::number::Value;

/// The limit on refinement steps, as in LAPACK's mixed-precision solver.
const MAX_REFINEMENTS: u32 = 30;

pub(super) struct Faer<'a> {
    cpu: &'a Cpu,
    /// The space for factors in f32, in mixed precision.
    low: Option<HostBuffer<f32>>,
}

impl<'a> Faer<'a> {
    pub(super) fn plan(cpu: &'a Cpu, order: usize, factors: Precision) -> Result<Self> {
        let low = (factors != Precision::F64).then(|| cpu.alloc(order * order)).transpose()?;
        Ok(Self { cpu, low })
    }
}

impl Solve<Cpu> for Faer<'_> {
    fn library(&self) -> String {
        "faer".to_owned()
    }

    fn solve(&mut self, Arrays { a, b, x }: &mut Arrays<Cpu>) -> Result<Option<u32>> {
        let cpu = self.cpu;
        let order = b.len();
        let threads = if cpu.threads() > 1 { Par::rayon(cpu.threads()) } else { Par::Seq };
        let Some(low) = &mut self.low else {
            cpu.install(|| factorise(a, order, threads)(x));
            return Ok(Some(0));
        };
        let row_sums = cpu.map_chunks_mut(low, order, |start, columns| {
            let mut row_sums = vec![0.0; order];
            for (low, high) in columns.chunks_mut(order).zip(a[start..].chunks(order)) {
                for ((low, sum), &high) in low.iter_mut().zip(&mut row_sums).zip(high) {
                    *low = high as f32;
                    *sum += high.abs();
                }
            }
            row_sums
        });
        let a_norm = norm((0..order).map(|row| row_sums.iter().map(|part| part[row]).sum()));
        Ok(cpu.install(|| refine(a, a_norm, b, x, factorise(low, order, threads), threads)))
    }
}

/// Factorises `a` in place, and returns a function that replaces a right-hand side by its solution.
fn factorise<T: ComplexField>(a: &mut [T], order: usize, threads: Par) -> impl FnMut(&mut [T]) {
    let (mut rows, mut inverse) = (vec![0usize; order], vec![0; order]);
    let for_factors =
        factor::lu_in_place_scratch::<usize, T>(order, order, threads, Default::default());
    let mut scratch = MemBuffer::new(
        for_factors.or(solve::solve_in_place_scratch::<usize, T>(order, 1, threads)),
    );
    let mut a = MatMut::from_column_major_slice_mut(a, order, order);
    factor::lu_in_place(
        a.as_mut(),
        &mut rows,
        &mut inverse,
        threads,
        MemStack::new(&mut scratch),
        Default::default(),
    );
    move |x| {
        let rows = faer::perm::PermRef::new_checked(&rows, &inverse, order);
        let x = MatMut::from_column_major_slice_mut(x, order, 1);
        solve::solve_in_place(
            a.as_ref(),
            a.as_ref(),
            rows,
            x,
            threads,
            MemStack::new(&mut scratch),
        );
    }
}

/// Refines `x` until its residual is small, and returns the number of steps that this took.
fn refine(
    a: &[f64],
    a_norm: f64,
    b: &[f64],
    x: &mut [f64],
    mut solve: impl FnMut(&mut [f32]),
    threads: Par,
) -> Option<u32> {
    let order = b.len();
    let a = MatRef::from_column_major_slice(a, order, order);
    let mut residual = b.to_vec();
    x.fill(0.0);
    for step in 0..=MAX_REFINEMENTS {
        let mut correction: Vec<_> = residual.iter().map(|&value| value as f32).collect();
        solve(&mut correction);
        for (x, correction) in x.iter_mut().zip(correction) {
            *x += f64::from(correction);
        }
        residual.copy_from_slice(b);
        let column = MatRef::from_column_major_slice(x, order, 1);
        matmul(
            MatMut::from_column_major_slice_mut(&mut residual, order, 1),
            Accum::Add,
            a,
            column,
            -1.0,
            threads,
        );
        let tolerance =
            a_norm * norm(x.iter().copied()) * 2.0 * f64::ROUNDOFF * (order as f64).sqrt();
        if norm(residual.iter().copied()) <= tolerance {
            return Some(step);
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_f32_cannot_solve_is_not_solved_in_f64_instead() {
        let cpu = Cpu::open().unwrap();
        let buffer = |values: &[f64]| {
            let mut buffer = cpu.alloc(values.len()).unwrap();
            buffer.copy_from_slice(values);
            buffer
        };
        let solved = |factors| {
            let (a, b) = (buffer(&[1.0, 1.0, 1.0, 1.0 + 1e-10]), [1.0, 2.0]);
            Faer::plan(&cpu, 2, factors).unwrap().solve(&mut Arrays {
                a,
                b: buffer(&b),
                x: buffer(&b),
            })
        };
        assert_eq!([Precision::F64, Precision::F32].map(solved), [Ok(Some(0)), Ok(None)]);
    }
}
