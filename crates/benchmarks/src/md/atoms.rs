//! Atoms at random positions in a box, and each one's nearest neighbours.

use itertools::{Itertools, iproduct};
use rankwise_compute::Cpu;

use crate::random::split_mix;

/// Coordinates are whole multiples of this, so that distances are exact in f32 and never 0.
pub(super) const GRAIN: f64 = 1.0 / 64.0;
/// The side of a cell, in grains.
const CELL: i32 = 48;

pub(super) struct Atoms {
    /// The positions in grains. As in SHOC they are unsorted, so a neighbour is never near in
    /// memory.
    pub positions: Vec<[i32; 3]>,
    pub neighbours: usize,
    /// The neighbour list of each atom in turn, with the nearest first.
    pub lists: Vec<u32>,
}

impl Atoms {
    pub(super) fn new(cpu: &Cpu, count: usize, side: f64, neighbours: usize, seed: u64) -> Self {
        let grains = (side / GRAIN) as u64;
        let position =
            |index: u64| [0, 1, 2].map(|axis| (split_mix(seed, 3 * index + axis) % grains) as i32);
        let cells = grains as i32 / CELL + 1;
        let cell_index = |[x, y, z]: [i32; 3]| ((z * cells + y) * cells + x) as usize;
        let cell_of = |position: &[i32; 3]| cell_index(position.map(|at| at / CELL));
        let positions = (0..).map(position).unique().take(count).collect_vec();
        let by_cell = positions
            .iter()
            .copied()
            .zip(0u32..)
            .sorted_by_key(|(position, _)| cell_of(position))
            .collect_vec();
        let starts = (0..=cells.pow(3) as usize)
            .map(|cell| by_cell.partition_point(|(position, _)| cell_of(position) < cell))
            .collect_vec();

        // The cells within `reach` of an atom's own hold every atom within `reach` cell sides of it.
        let nearest = |atom: usize, reach: i32| {
            let own = positions[atom];
            let mut found = Vec::new();
            let [xs, ys, zs] =
                own.map(|at| (at / CELL - reach).max(0)..(at / CELL + reach + 1).min(cells));
            for (z, y) in iproduct!(zs, ys) {
                let others = starts[cell_index([xs.start, y, z])]
                    ..starts[cell_index([xs.end - 1, y, z]) + 1];
                let near = by_cell[others]
                    .iter()
                    .map(|&(position, other)| (squared_distance(own, position), other));
                found.extend(near.filter(|&(squared, _)| {
                    (1..=i64::from(reach * CELL).pow(2)).contains(&squared)
                }));
            }
            (found.len() >= neighbours).then_some(found)
        };
        let mut lists = vec![0; count * neighbours];
        cpu.map_chunks_mut(&mut lists, neighbours, |start, lists| {
            for (atom, list) in (start / neighbours..).zip(lists.chunks_mut(neighbours)) {
                let mut found = (2..)
                    .find_map(|reach| nearest(atom, reach))
                    .expect("there are more atoms than neighbours");
                found.select_nth_unstable(neighbours - 1).0.sort_unstable();
                for (slot, (_, other)) in list.iter_mut().zip(found) {
                    *slot = other;
                }
            }
        });
        Self { positions, neighbours, lists }
    }

    /// Yields the vector to an atom from each of its neighbours.
    pub(super) fn displacements(&self, atom: usize) -> impl Iterator<Item = [f64; 3]> {
        let list = &self.lists[atom * self.neighbours..][..self.neighbours];
        list.iter().map(move |&other| {
            [0, 1, 2].map(|axis| {
                f64::from(self.positions[atom][axis] - self.positions[other as usize][axis]) * GRAIN
            })
        })
    }
}

fn squared_distance(one: [i32; 3], other: [i32; 3]) -> i64 {
    (0..3).map(|axis| i64::from(one[axis] - other[axis]).pow(2)).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_lists_have_the_nearest_of_all_atoms() {
        let Atoms { positions, lists, .. } = Atoms::new(&Cpu::open().unwrap(), 400, 8.0, 20, 1);
        for (atom, list) in lists.chunks(20).enumerate() {
            let all = (0..400).sorted_by_key(|&other| {
                (squared_distance(positions[atom], positions[other as usize]), other)
            });
            assert_eq!(list, all.skip(1).take(20).collect::<Vec<u32>>());
        }
    }
}
