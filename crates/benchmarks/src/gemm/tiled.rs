//! Launches `kernel.cl`, for devices without a vendor library.

use rankwise_compute::{Accelerator, Program};

use super::formats::Format;
use super::operands::Dimensions;
use super::problem::Product;
use crate::failure::Result;
use crate::harness::{Harness, Method};
use crate::number::{Real, widest_pack};

/// A group is this many threads down and across.
const SIDE: usize = 16;
/// Each thread computes this many elements down and across.
const THREAD_SIDE: usize = 8;
const TILE: usize = SIDE * THREAD_SIDE;

/// Returns how much of k is in local memory at a time. More would not fit.
const fn depth<T>() -> usize {
    64 / size_of::<T>()
}

fn program<T: Real>(whole_tiles: bool) -> Program {
    Program::new::<T>(include_str!("kernel.cl"), (SIDE * SIDE) as u32, widest_pack::<T>())
        .define("THREAD_ROWS", THREAD_SIDE)
        .define("THREAD_COLUMNS", THREAD_SIDE)
        .define("DEPTH", depth::<T>())
        .define("WHOLE_TILES", whole_tiles.into())
}

pub(super) fn programs() -> Vec<Program> {
    [true, false]
        .into_iter()
        .flat_map(|whole| [program::<f32>(whole), program::<f64>(whole)])
        .collect()
}

pub(crate) fn methods<'a, T: Real + Format<Result = T>>(
    harness: &Harness<'a, Accelerator>,
    Dimensions { m, n, k }: Dimensions,
) -> Result<Vec<Method<'a, Product<Accelerator, T>>>> {
    let whole_tiles =
        m.is_multiple_of(TILE) && n.is_multiple_of(TILE) && k.is_multiple_of(depth::<T>());
    let kernel = harness.device.compile(&program::<T>(whole_tiles))?.kernel("gemm")?;
    let name = format!("tiles of {TILE}x{TILE}x{}", depth::<T>());
    Ok(vec![Method::new(name, move |Product { a, b, c, .. }: &mut Product<Accelerator, T>| {
        let [rows, columns, inner] = [m, n, k].map(|side| (side as u32).into());
        kernel.launch(
            m.div_ceil(TILE) * n.div_ceil(TILE),
            &[c.arg(), a.arg(), b.arg(), rows, columns, inner],
        )
    })])
}
