//! Solves with cuSOLVER, which is the fastest solver on CUDA.

use rankwise_compute::{Accelerator, Result, Solver};

use super::solver::{Arrays, Solve};

impl Solve<Accelerator> for Solver<'_> {
    fn library(&self) -> String {
        Solver::library(self)
    }

    fn solve(&mut self, Arrays { a, b, x }: &mut Arrays<Accelerator>) -> Result<Option<u32>> {
        Solver::solve(self, a, b, x)
    }
}
