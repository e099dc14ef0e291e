//! The terms of the sums: small odd numbers of either sign. Their sums are exact in any order, even
//! in f32, and show if a term is missing.

use rankwise_compute::{Cpu, Device, vectorized};

use crate::check::Near;
use crate::harness::Harness;
use crate::number::Real;
use crate::random::Random;

#[derive(Clone, Copy)]
pub(crate) struct Terms {
    pub random: Random,
    len: usize,
}

impl Terms {
    pub(crate) const BLOCK: usize = 4096;

    pub(crate) fn for_rank<D: Device>(harness: &Harness<D>, len: usize) -> Self {
        let rank = harness.collective_team().map_or(0, |team| team.world.rank);
        Self { random: Random::odd(harness.settings.seed, rank.into()), len }
    }

    pub(crate) fn block_sums(self, cpu: &Cpu) -> Vec<f64> {
        let mut sums = vec![0.0; self.len.div_ceil(Self::BLOCK)];
        cpu.map_chunks_mut(&mut sums, 1, |first, sums| {
            for (block, sum) in (first..).zip(sums) {
                let indices = block * Self::BLOCK..self.len.min((block + 1) * Self::BLOCK);
                *sum = vectorized(
                    #[inline(always)]
                    || indices.map(|index| self.random.at::<f64>(index) as i64).sum::<i64>() as f64,
                );
            }
        });
        sums
    }

    pub(crate) fn total(self, cpu: &Cpu) -> f64 {
        self.block_sums(cpu).iter().sum()
    }

    /// Expects `value`. The tolerance matters only where the sums of very many ranks outgrow what
    /// f32 holds exactly.
    #[inline(always)]
    pub(crate) fn near<T: Real>(value: f64, earlier_ranks: f64) -> Near {
        Near { value, tolerance: 2.0 * T::ROUNDOFF * (value.abs() + earlier_ranks.abs()) }
    }
}
