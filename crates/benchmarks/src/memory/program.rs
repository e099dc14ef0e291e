//! The constants that `kernel.cl` shares with its checks.

use rankwise_compute::Program;

pub(super) const GROUP_SIZE: usize = 256;
pub(super) const LANES: usize = 4;
/// The packs that each thread moves, and the rows of local memory.
pub(super) const ROWS: usize = 16;
pub(super) const RUN: usize = ROWS * LANES;
/// The passes that each thread makes over local memory.
pub(super) const ROUNDS: usize = 200;
/// The loads that each thread makes from the cache.
pub(super) const STEPS: usize = 60;
/// The distance between those loads, in packs. It is an odd number of whole cache lines.
pub(super) const CACHED_STRIDE: usize = 32 * 1031;
/// This many threads gather in an order of their own. The number is prime, so that groups differ.
pub(super) const GATHERERS: usize = 65_521;
const MULTIPLIER: u32 = 1_664_525;
const INCREMENT: u32 = 1_013_904_223;

/// Steps a linear congruential generator, which visits every number below any power of two.
pub(super) fn next(state: u32) -> u32 {
    state.wrapping_mul(MULTIPLIER).wrapping_add(INCREMENT)
}

pub(super) fn program() -> Program {
    Program::new::<f32>(include_str!("kernel.cl"), GROUP_SIZE as u32, LANES)
        .define("ROWS", ROWS)
        .define("ROUNDS", ROUNDS)
        .define("STEPS", STEPS)
        .define("CACHED_STRIDE", CACHED_STRIDE)
        .define("GATHERERS", GATHERERS)
        .define("MULTIPLIER", MULTIPLIER as usize)
        .define("INCREMENT", INCREMENT as usize)
}
