//! Transposition on the host's cores, a tile at a time.

use rankwise_compute::{Cpu, Scalar, stream_out, vectorized};

use super::problem::{Matrices, Transpose};
use crate::Shape;
use crate::failure::Result;
use crate::harness::{Harness, Method};
use crate::number::Value;

/// The side of a tile. The prefetcher notices rows of this length, and a tile still fits the L2
/// cache.
const TILE: usize = 256;
/// The padding spreads a tile's column over the cache's sets.
const PITCH: usize = TILE + 16;

impl Transpose for Cpu {
    fn methods<'a, T: Value + Scalar, F>(
        harness: &Harness<'a, Self>,
        shape: Shape,
    ) -> Result<Vec<Method<'a, Matrices<Self, T, F>>>> {
        let cpu = harness.device;
        let method = |name, streaming| {
            Method::new(
                name,
                move |Matrices { input, transposed, .. }: &mut Matrices<Cpu, T, F>| {
                    let input: &[T] = input;
                    cpu.map_chunks_mut(transposed, shape.rows, |start, share| {
                        let mut tile = vec![[T::zeroed(); PITCH]; TILE];
                        for (left, band) in (start / shape.rows..)
                            .step_by(TILE)
                            .zip(share.chunks_mut(TILE * shape.rows))
                        {
                            vectorized(
                                #[inline(always)]
                                || {
                                    transpose_band(
                                        &input[left..],
                                        shape,
                                        band,
                                        &mut tile,
                                        streaming,
                                    )
                                },
                            );
                        }
                    });
                    Ok(())
                },
            )
        };
        Ok(vec![method("tiles, ordinary stores", false), method("tiles, streaming stores", true)])
    }
}

/// Makes the rows in `band` from as many columns of `input`.
#[inline(always)]
fn transpose_band<T: Value>(
    input: &[T],
    Shape { rows, columns }: Shape,
    band: &mut [T],
    tile: &mut [[T; PITCH]],
    streaming: bool,
) {
    let width = band.len() / rows;
    for top in (0..rows).step_by(TILE) {
        let height = TILE.min(rows - top);
        for (line, row) in tile.iter_mut().zip(top..top + height) {
            line[..width].copy_from_slice(&input[row * columns..][..width]);
        }
        for (column, transposed) in band.chunks_exact_mut(rows).take(TILE).enumerate() {
            let fill = |start: usize, out: &mut [T]| {
                let lines = &tile[start..][..out.len()];
                for (out, line) in out.iter_mut().zip(lines) {
                    *out = line[column];
                }
            };
            let out = &mut transposed[top..top + height];
            if streaming { stream_out(out, fill) } else { fill(0, out) }
        }
    }
}
