//! Runs the `gemm` crate's SIMD kernels, with one block of C on each core.
//!
//! That is faster than the crate's own threading, and keeps each block on one core.

use std::sync::atomic::{AtomicPtr, Ordering};

use rankwise_compute::Cpu;
use rankwise_model::bench::squarest;

use super::formats::Format;
use super::operands::Dimensions;
use super::problem::Product;
use crate::failure::Result;
use crate::harness::{Harness, Method};
use crate::number::Real;

pub(crate) fn methods<'a, T: Real + Format<Result = T>>(
    harness: &Harness<'a, Cpu>,
    Dimensions { m, n, k }: Dimensions,
) -> Result<Vec<Method<'a, Product<Cpu, T>>>> {
    let cpu = harness.device;
    // Left unpacked, rows that lie a power of two apart all fall into one set of the L1 cache.
    ::gemm::set_rhs_packing_threshold(2);
    // The squarest grid of blocks reads the least of A and B.
    let (across, down) = squarest(cpu.threads() as u32);
    let height = m.div_ceil(down as usize);
    let width = n.div_ceil(across as usize);
    let corners: Vec<_> = (0..m)
        .step_by(height)
        .flat_map(|top| (0..n).step_by(width).map(move |left| (top, left)))
        .collect();

    Ok(vec![Method::new(
        "gemm crate, a block a core",
        move |Product { a, b, c, .. }: &mut Product<Cpu, T>| {
            let c = AtomicPtr::new(c.as_mut_ptr());
            cpu.map_chunks(&corners, 1, |_, corners| {
                for &(top, left) in corners {
                    let (rows, columns) = (height.min(m - top), width.min(n - left));
                    let (zero, one) = (T::zeroed(), T::from_f64(1.0));
                    let (n_stride, k_stride) = (n.cast_signed(), k.cast_signed());
                    // SAFETY: the block lies inside C and overlaps no other; its rows of A and its
                    // columns of B lie inside those.
                    unsafe {
                        let block = c.load(Ordering::Relaxed).add(top * n + left);
                        ::gemm::gemm(
                            rows,
                            columns,
                            k,
                            block,
                            1,
                            n_stride,
                            false,
                            a[top * k..].as_ptr(),
                            1,
                            k_stride,
                            b[left..].as_ptr(),
                            1,
                            n_stride,
                            zero,
                            one,
                            false,
                            false,
                            false,
                            ::gemm::Parallelism::None,
                        );
                    }
                }
            });
            Ok(())
        },
    )])
}
