//! The system A x = b, which is a function of its seed, so that a check needs no copy of it.

use rankwise_compute::{Cpu, Memory, vectorized};

use super::solver::Arrays;
use crate::failure::{Failure, Result};
use crate::number::Value;
use crate::random::{Generate, Random};

/// HPL's limit on the scaled residual.
const THRESHOLD: f64 = 16.0;

pub(super) struct System {
    /// The matrix, by columns.
    a: Random,
    /// A diagonal that replaces the random one, unless it is empty.
    diagonal: Vec<f64>,
    b: Vec<f64>,
}

impl System {
    /// Makes a random system, as HPL does. It needs pivoting.
    pub(super) fn random(order: usize, seed: u64) -> Self {
        let b = Random::signed(seed, 1);
        Self {
            a: Random::signed(seed, 0),
            diagonal: Vec::new(),
            b: (0..order).map(|row| b.at(row)).collect(),
        }
    }

    /// Makes a diagonally dominant system, as HPL-MxP does: each diagonal element is the sum of the
    /// magnitudes in the rest of its row.
    pub(super) fn dominant(cpu: &Cpu, order: usize, seed: u64) -> Self {
        let random = Self::random(order, seed);
        let rows = random.rows(cpu, &random.b).into_iter().enumerate();
        let diagonal = rows.map(|(row, (_, magnitude))| magnitude - random.on_diagonal(row).abs());
        Self { diagonal: diagonal.map(|sum| sum.max(1.0)).collect(), ..random }
    }

    fn on_diagonal(&self, row: usize) -> f64 {
        self.a.at(row * (self.b.len() + 1))
    }

    pub(super) fn write<D: Generate>(
        &self,
        device: &D,
        Arrays { a, b, x }: &mut Arrays<D>,
    ) -> Result<()> {
        device.fill_random(a, self.a)?;
        for (row, &value) in self.diagonal.iter().enumerate() {
            a.write(row * (self.b.len() + 1), &[value])?;
        }
        Ok(b.write(0, &self.b).and_then(|()| x.write(0, &self.b))?)
    }

    /// Returns each row's product with `x`, and the sum of its magnitudes.
    fn rows(&self, cpu: &Cpu, x: &[f64]) -> Vec<(f64, f64)> {
        let mut rows = vec![(0.0, 0.0); x.len()];
        cpu.map_chunks_mut(&mut rows, 8, |top, rows| {
            for (column, &factor) in x.iter().enumerate() {
                let values = self.a.starting_at(column * x.len() + top);
                vectorized(
                    #[inline(always)]
                    || {
                        for (row, (product, magnitude)) in rows.iter_mut().enumerate() {
                            let value: f64 = values.at(row);
                            *product += value * factor;
                            *magnitude += value.abs();
                        }
                    },
                );
            }
        });
        for (row, ((product, magnitude), own)) in rows.iter_mut().zip(&self.diagonal).enumerate() {
            let replaced = self.on_diagonal(row);
            *product += (own - replaced) * x[row];
            *magnitude = *magnitude + own - replaced.abs();
        }
        rows
    }

    /// Returns HPL's scaled residual, if it is below the threshold.
    pub(super) fn check(&self, cpu: &Cpu, x: &[f64]) -> Result<f64> {
        let rows = self.rows(cpu, x);
        let errors = rows.iter().zip(&self.b).map(|((product, _), b)| product - b);
        let scale = norm(rows.iter().map(|&(_, magnitude)| magnitude)) * norm(x.iter().copied())
            + norm(self.b.iter().copied());
        let residual = norm(errors) / (f64::ROUNDOFF * scale * x.len() as f64);
        if residual < THRESHOLD {
            return Ok(residual);
        }
        Err(Failure::WrongResult(format!(
            "the scaled residual is {residual:.3e}, and a correct solution has less than {THRESHOLD}"
        )))
    }
}

/// Returns the infinity norm. Unlike `f64::max`, it keeps a NaN.
pub(super) fn norm(values: impl Iterator<Item = f64>) -> f64 {
    values.map(f64::abs).max_by(f64::total_cmp).unwrap_or(0.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_residual_is_hpls() {
        let (cpu, mut system) = (Cpu::open().unwrap(), System::random(2, 1));
        let [a, c, b, d]: [f64; 4] = std::array::from_fn(|index| system.a.at(index));
        let scale = (a.abs() + b.abs()).max(c.abs() + d.abs()) + a.abs().max(c.abs());
        let with_residual = |residual: f64| vec![a + residual * 2.0 * scale / 2f64.powi(53), c];
        system.b = with_residual(12.0);
        assert!((system.check(&cpu, &[1.0, 0.0]).unwrap() - 12.0).abs() < 0.5);
        system.b = with_residual(20.0);
        assert!(system.check(&cpu, &[1.0, 0.0]).is_err());
    }
}
