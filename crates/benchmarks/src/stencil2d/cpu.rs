//! The stencil on the host's cores, a band of rows on each.

use rankwise_compute::{Cpu, vectorized};

use super::grids::Grids;
use super::layout::{HaloCells, Layout};
use super::problem::{HaloExchange, Stencil};
use super::schedule::Sweep;
use crate::Shape;
use crate::failure::Result;
use crate::harness::{Harness, Method};
use crate::number::Real;

impl Stencil for Cpu {
    fn methods<'a, T: Real>(
        _: &Harness<'a, Self>,
        _: Shape,
    ) -> Result<Vec<Method<'a, Grids<'a, Self, T>>>> {
        Ok(vec![Method::new("row by row", |grids| {
            sweep(grids);
            Ok(())
        })])
    }

    fn halo_exchange<T: Real>(&self, layout: &Layout) -> Result<Box<dyn HaloExchange<Self, T>>> {
        let indices = layout.halo_cells();
        let [sent, received] =
            [&indices.sent, &indices.received].map(|list| vec![T::zeroed(); list.len()]);
        Ok(Box::new(HaloBuffers { indices, sent, received }))
    }
}

struct HaloBuffers<T> {
    indices: HaloCells,
    sent: Vec<T>,
    received: Vec<T>,
}

impl<T: Real> HaloExchange<Cpu, T> for HaloBuffers<T> {
    fn pack(&mut self, grids: &Grids<Cpu, T>) -> rankwise_compute::Result<()> {
        let grid: &[T] = &grids.current;
        for (value, &index) in self.sent.iter_mut().zip(&self.indices.sent) {
            *value = grid[index as usize];
        }
        Ok(())
    }

    fn buffers(&mut self) -> (&[T], &mut [T]) {
        (&self.sent, &mut self.received)
    }

    fn unpack(&mut self, grids: &mut Grids<Cpu, T>) -> rankwise_compute::Result<()> {
        let sweep = grids.last_sweep();
        let Shape { rows, columns } = grids.layout.array;
        let (grid, next): (&mut [T], &mut [T]) = (&mut grids.previous, &mut grids.current);
        for (&value, &index) in self.received.iter().zip(&self.indices.received) {
            grid[index as usize] = value;
        }
        let around = |middle: usize| [middle.wrapping_sub(1), middle, middle + 1];
        for index in self.indices.frame.iter().map(|&index| index as usize) {
            let cell = |row, column| {
                if row < rows && column < columns {
                    grid[row * columns + column]
                } else {
                    sweep.halo
                }
            };
            next[index] = next_value(
                around(index / columns)
                    .map(|row| around(index % columns).map(|column| cell(row, column))),
                sweep,
            );
        }
        Ok(())
    }
}

#[inline(always)]
fn next_value<T: Real>([above, level, below]: [[T; 3]; 3], sweep: Sweep<T>) -> T {
    let beside = (above[1] + below[1]) + (level[0] + level[2]);
    let corners = (above[0] + above[2]) + (below[0] + below[2]);
    sweep.center * level[1] + sweep.cardinal * beside + sweep.diagonal * corners
}

pub(super) fn sweep<T: Real>(grids: &mut Grids<Cpu, T>) {
    let constants = grids.advance();
    let Shape { rows, columns } = grids.layout.array;
    let previous: &[T] = &grids.previous;
    let halo_row = vec![constants.halo; columns];
    let line =
        |row: usize| if row < rows { &previous[row * columns..][..columns] } else { &halo_row };
    grids.device.map_chunks_mut(&mut grids.current, columns, |start, band| {
        for (row, out) in (start / columns..).zip(band.chunks_exact_mut(columns)) {
            vectorized(
                #[inline(always)]
                || sweep_row(out, [row.wrapping_sub(1), row, row + 1].map(line), constants),
            );
        }
    });
}

#[inline(always)]
fn sweep_row<T: Real>(out: &mut [T], lines: [&[T]; 3], sweep: Sweep<T>) {
    let cell = |cells| next_value(cells, sweep);
    let halo = sweep.halo;
    for column in [0, out.len() - 1] {
        let around = |line: &[T]| {
            [column.wrapping_sub(1), column, column + 1].map(|i| *line.get(i).unwrap_or(&halo))
        };
        out[column] = cell(lines.map(around));
    }
    let [above, level, below] = lines.map(|line| line.array_windows::<3>());
    for (out, (above, (level, below))) in out[1..].iter_mut().zip(above.zip(level.zip(below))) {
        *out = cell([*above, *level, *below]);
    }
}
