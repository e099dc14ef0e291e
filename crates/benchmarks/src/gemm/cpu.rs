//! Multiplies on the host's cores, with one block of C on each.

use rankwise_compute::Cpu;

use super::formats::Format;
use super::operands::Dimensions;
use super::problem::Product;
use crate::failure::Result;
use crate::harness::{Harness, Method};
use crate::host_matrix::{Block, BlockMut, Update, multiply};
use crate::number::Real;

pub(crate) fn methods<'a, T: Real + Format<Result = T>>(
    harness: &Harness<'a, Cpu>,
    Dimensions { n, k, .. }: Dimensions,
) -> Result<Vec<Method<'a, Product<Cpu, T>>>> {
    let cpu = harness.device;
    // Left unpacked, rows that lie a power of two apart all fall into one set of the L1 cache.
    gemm_common::gemm::set_rhs_packing_threshold(2);
    Ok(vec![Method::new(
        "gemm crate, a block a core",
        move |Product { a, b, c, .. }: &mut Product<Cpu, T>| {
            // The matrices are stored by rows. Read by columns they are transposed, and C' = B' A'.
            let c = BlockMut::new(c, n);
            multiply(cpu, cpu.threads(), c, Update::Replace, Block::new(b, n), Block::new(a, k));
            Ok(())
        },
    )])
}
