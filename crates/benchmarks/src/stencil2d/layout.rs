//! How a grid is divided among ranks, and which cells they exchange.

use std::ops::Range;

use itertools::{Itertools, iproduct};

use crate::Shape;

/// A rectangle of the whole grid.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Area {
    pub rows: Range<usize>,
    pub columns: Range<usize>,
}

/// One rank's array: the cells that it owns, and copies of its neighbours' around them.
///
/// The kernel takes all beyond the array for the grid's edge. Where that is wrong, the error moves in
/// by one cell a sweep, so copies `depth` deep last for that many sweeps.
#[derive(Debug, Clone)]
pub(super) struct Layout {
    pub whole: Shape,
    pub own: Area,
    pub array: Shape,
    /// The number of halo rows above the own cells, and of halo columns to their left.
    margin: (usize, usize),
    pub neighbours: Vec<Neighbour>,
}

/// A neighbouring rank, and the indices of the cells that are exchanged with it.
#[derive(Debug, Clone)]
pub(super) struct Neighbour {
    pub rank: u32,
    pub sent: Vec<u64>,
    pub received: Vec<u64>,
}

/// The indices of the exchanged cells, for one neighbour after another.
pub(super) struct HaloCells {
    pub sent: Vec<u64>,
    pub received: Vec<u64>,
    /// The cells whose next value depends on a received cell.
    pub frame: Vec<u64>,
}

impl Area {
    fn grown(&self, by: usize) -> Self {
        let grown = |range: &Range<usize>| range.start.saturating_sub(by)..range.end + by;
        Self { rows: grown(&self.rows), columns: grown(&self.columns) }
    }

    fn intersect(&self, other: &Self) -> Self {
        let both = |a: &Range<usize>, b: &Range<usize>| a.start.max(b.start)..a.end.min(b.end);
        Self { rows: both(&self.rows, &other.rows), columns: both(&self.columns, &other.columns) }
    }
}

impl Layout {
    pub(super) fn undivided(whole: Shape) -> Self {
        Self::new(whole, Shape::square(1), 0, 0, 1)
    }

    /// Lays out one rank's array. Ranks lie row by row on `mesh`. If there is a side margin to
    /// widen, rows are padded to a multiple of `pitch`.
    pub(super) fn new(whole: Shape, mesh: Shape, rank: usize, depth: usize, pitch: usize) -> Self {
        let area = |y: usize, x: usize| Area {
            rows: y * whole.rows / mesh.rows..(y + 1) * whole.rows / mesh.rows,
            columns: x * whole.columns / mesh.columns..(x + 1) * whole.columns / mesh.columns,
        };
        let (y, x) = (rank / mesh.columns, rank % mesh.columns);
        let own = area(y, x);
        let [above, below, mut left, mut right] =
            [y > 0, y + 1 < mesh.rows, x > 0, x + 1 < mesh.columns]
                .map(|has_neighbour| depth * usize::from(has_neighbour));
        let width = left + own.columns.len() + right;
        if let Some(margin) = [&mut right, &mut left].into_iter().find(|margin| **margin > 0) {
            *margin += width.next_multiple_of(pitch) - width;
        }
        let array = Shape {
            rows: above + own.rows.len() + below,
            columns: left + own.columns.len() + right,
        };
        let mut layout = Self { whole, own, array, margin: (above, left), neighbours: Vec::new() };
        let around = iproduct!(
            y.saturating_sub(1)..mesh.rows.min(y + 2),
            x.saturating_sub(1)..mesh.columns.min(x + 2)
        );
        let neighbour = |(y, x)| Neighbour {
            rank: (y * mesh.columns + x) as u32,
            sent: layout.indices(&layout.own.intersect(&area(y, x).grown(depth))),
            received: layout.indices(&area(y, x).intersect(&layout.own.grown(depth))),
        };
        layout.neighbours = around.filter(|&index| index != (y, x)).map(neighbour).collect();
        layout
    }

    /// Returns the index in the array of a cell of the whole grid.
    pub(super) fn index(&self, row: usize, column: usize) -> usize {
        (row + self.margin.0 - self.own.rows.start) * self.array.columns + column + self.margin.1
            - self.own.columns.start
    }

    fn indices(&self, area: &Area) -> Vec<u64> {
        iproduct!(area.rows.clone(), area.columns.clone())
            .map(|(row, column)| self.index(row, column) as u64)
            .collect()
    }

    /// The index in the whole grid of the array's first cell. A wide margin can lie before its start.
    pub(super) fn first_index(&self) -> usize {
        ((self.own.rows.start - self.margin.0) * self.whole.columns + self.own.columns.start)
            .wrapping_sub(self.margin.1)
    }

    pub(super) fn halo_cells(&self) -> HaloCells {
        let Shape { rows, columns } = self.array;
        let around = |index: &u64| {
            let (row, column) = (*index as usize / columns, *index as usize % columns);
            let cells = iproduct!(
                row.saturating_sub(1)..rows.min(row + 2),
                column.saturating_sub(1)..columns.min(column + 2)
            );
            cells.map(move |(row, column)| (row * columns + column) as u64)
        };
        let sent = self.neighbours.iter().flat_map(|neighbour| &neighbour.sent).copied().collect();
        let received =
            self.neighbours.iter().flat_map(|neighbour| &neighbour.received).copied().collect_vec();
        let frame = received.iter().flat_map(around).sorted_unstable().dedup().collect();
        HaloCells { sent, received, frame }
    }
}
