//! Sparse matrices, either generated on the device from a seed or read from a user's file.

use rankwise_compute::{Accelerator, Buffer, Device, Memory, Module};

use crate::failure::Result;
use crate::number::Real;
use crate::random::{Generate, Random, split_mix};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Layout {
    Csr,
    Ellpack,
}

pub(super) enum Matrix {
    Generated(Generated),
    Stored(Stored),
}

/// A square matrix with `width` entries in each row.
#[derive(Clone, Copy)]
pub(super) struct Generated {
    rows: usize,
    width: usize,
    /// The side of a periodic cube in which each cell has 27 neighbours. If it is 0, a row instead
    /// has a random column in each of `width` bands.
    side: usize,
    seed: u64,
}

/// A matrix in CSR layout, scaled so that no sum leaves the range of f32.
pub(super) struct Stored {
    pub column_count: usize,
    pub starts: Vec<u32>,
    pub columns: Vec<u32>,
    pub values: Vec<f64>,
}

pub(super) struct OnDevice<T> {
    pub starts: Buffer<u32>,
    pub columns: Buffer<u32>,
    pub values: Buffer<T>,
}

impl Stored {
    pub(super) fn from_entries(
        rows: usize,
        column_count: usize,
        mut entries: Vec<(u32, u32, f64)>,
    ) -> Self {
        entries.sort_unstable_by_key(|&(row, column, _)| (row, column));
        let mut starts = vec![0; rows + 1];
        for &(row, ..) in &entries {
            starts[row as usize + 1] += 1;
        }
        for row in 0..rows {
            starts[row + 1] += starts[row];
        }
        let largest = entries.iter().map(|entry| entry.2.abs()).fold(f64::MIN_POSITIVE, f64::max);
        let (columns, values) =
            entries.into_iter().map(|(_, column, value)| (column, value / largest)).unzip();
        Self { column_count, starts, columns, values }
    }

    fn row(&self, row: usize) -> std::ops::Range<usize> {
        self.starts[row] as usize..self.starts[row + 1] as usize
    }
}

impl Generated {
    #[inline(always)]
    fn column(self, row: usize, k: usize) -> usize {
        let Self { rows, width, side, seed } = self;
        if side == 0 {
            let band = rows / width;
            return k * band
                + (((split_mix(seed, (row * width + k) as u64) >> 32) * band as u64) >> 32)
                    as usize;
        }
        let moved = |scale: usize, step: usize| (row / scale + side + step - 1) % side * scale;
        moved(1, k % 3) + moved(side, k / 3 % 3) + moved(side * side, k / 9)
    }
}

impl Matrix {
    pub(super) fn random(rows: usize, width: usize, seed: u64) -> Self {
        Self::Generated(Generated { rows, width: width.clamp(1, rows), side: 0, seed })
    }

    pub(super) fn cube(side: usize, seed: u64) -> Self {
        Self::Generated(Generated { rows: side.pow(3), width: 27, side, seed })
    }

    /// Returns the numbers of rows, columns and entries.
    pub(super) fn size(&self) -> [usize; 3] {
        match self {
            Self::Generated(generated) => {
                [generated.rows, generated.rows, generated.rows * generated.width]
            }
            Self::Stored(stored) => {
                [stored.starts.len() - 1, stored.column_count, stored.columns.len()]
            }
        }
    }

    /// Counts the entries that a layout stores. ELLPACK pads every row to the longest.
    pub(super) fn slots(&self, layout: Layout) -> usize {
        let [rows, _, entries] = self.size();
        match (self, layout) {
            (Self::Stored(stored), Layout::Ellpack) => {
                rows * (0..rows).map(|row| stored.row(row).len()).max().unwrap_or(0)
            }
            _ => entries,
        }
    }

    /// Calls `each` with the column and the value of every entry of a row.
    #[inline(always)]
    pub(super) fn for_each_entry<T: Real>(
        &self,
        row: usize,
        layout: Layout,
        mut each: impl FnMut(usize, T),
    ) {
        match self {
            Self::Generated(generated) => {
                let values = Random::signed(generated.seed, 1);
                let slot = |k| {
                    if layout == Layout::Csr {
                        row * generated.width + k
                    } else {
                        k * generated.rows + row
                    }
                };
                for k in 0..generated.width {
                    each(generated.column(row, k), values.at(slot(k)));
                }
            }
            Self::Stored(stored) => {
                for entry in stored.row(row) {
                    each(stored.columns[entry] as usize, T::from_f64(stored.values[entry]));
                }
            }
        }
    }

    pub(super) fn upload<T: Real>(
        &self,
        device: &Accelerator,
        layout: Layout,
        module: &Module,
    ) -> Result<OnDevice<T>> {
        let [rows, ..] = self.size();
        let slots = self.slots(layout);
        let mut matrix = OnDevice {
            starts: device.alloc(rows + 1)?,
            columns: device.alloc(slots)?,
            values: device.alloc(slots)?,
        };
        match self {
            &Self::Generated(Generated { width, side, seed, .. }) => {
                let [rows, width, side, is_ellpack] =
                    [rows, width, side, usize::from(layout == Layout::Ellpack)]
                        .map(|number| (number as u32).into());
                let args = [
                    matrix.starts.arg(),
                    matrix.columns.arg(),
                    rows,
                    width,
                    side,
                    seed.into(),
                    is_ellpack,
                ];
                module.kernel("make_up")?.launch_threads(slots + 1, &args)?;
                device.fill_random(&mut matrix.values, Random::signed(seed, 1))?;
            }
            Self::Stored(stored) => {
                let (mut columns, mut values) = (vec![0; slots], vec![T::zeroed(); slots]);
                for row in 0..rows {
                    for (k, entry) in stored.row(row).enumerate() {
                        let slot = if layout == Layout::Csr { entry } else { k * rows + row };
                        columns[slot] = stored.columns[entry];
                        values[slot] = T::from_f64(stored.values[entry]);
                    }
                }
                matrix.starts.write(0, &stored.starts)?;
                matrix.columns.write(0, &columns)?;
                matrix.values.write(0, &values)?;
            }
        }
        Ok(matrix)
    }
}
