//! Solves on the host's cores by LU factorisation, in f64 or in f32 with iterative refinement.

use rankwise_compute::{Cpu, Device, HostBuffer, Result};
use rankwise_model::bench::Precision;

use super::lu::{Lu, subtract_product};
use super::solver::{Arrays, Solve};
use super::system::norm;
use crate::host_matrix::{Block, BlockMut};
use crate::number::Value;

/// The limit on refinement steps, as in LAPACK's mixed-precision solver.
const MAX_REFINEMENTS: u32 = 30;

pub(super) struct CpuSolver<'a> {
    cpu: &'a Cpu,
    /// The space for factors in f32, in mixed precision.
    low: Option<HostBuffer<f32>>,
}

impl<'a> CpuSolver<'a> {
    pub(super) fn plan(cpu: &'a Cpu, order: usize, factors: Precision) -> Result<Self> {
        let low = (factors != Precision::F64).then(|| cpu.alloc(order * order)).transpose()?;
        Ok(Self { cpu, low })
    }
}

impl Solve<Cpu> for CpuSolver<'_> {
    fn library(&self) -> String {
        "recursive LU".to_owned()
    }

    fn solve(&mut self, Arrays { a, b, x }: &mut Arrays<Cpu>) -> Result<Option<u32>> {
        let cpu = self.cpu;
        let order = b.len();

        let Some(low) = &mut self.low else {
            Lu::new(cpu, a, order).solve(x);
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
        Ok(refine(cpu, Block::new(a, order), a_norm, b, x, &Lu::new(cpu, low, order)))
    }
}

/// Refines `x` until its residual is small, and returns the number of steps that this took.
fn refine(
    cpu: &Cpu,
    a: Block<f64>,
    a_norm: f64,
    b: &[f64],
    x: &mut [f64],
    factors: &Lu<f32>,
) -> Option<u32> {
    let order = b.len();
    let mut residual = b.to_vec();
    x.fill(0.0);
    for step in 0..=MAX_REFINEMENTS {
        let mut correction: Vec<_> = residual.iter().map(|&value| value as f32).collect();
        factors.solve(&mut correction);
        for (x, correction) in x.iter_mut().zip(correction) {
            *x += f64::from(correction);
        }
        residual.copy_from_slice(b);
        subtract_product(
            cpu,
            cpu.threads(),
            BlockMut::new(&mut residual, order),
            a,
            Block::new(x, order),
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
            CpuSolver::plan(&cpu, 2, factors).unwrap().solve(&mut Arrays {
                a,
                b: buffer(&b),
                x: buffer(&b),
            })
        };
        assert_eq!([Precision::F64, Precision::F32].map(solved), [Ok(Some(0)), Ok(None)]);
    }
}
