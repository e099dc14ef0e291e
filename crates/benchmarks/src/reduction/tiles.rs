//! Launches `kernel.cl`.

use std::fmt;

use rankwise_compute::{Accelerator, Buffer, Device, Kernel, Memory, Program, Result, Scalar};

use crate::number::widest_pack;

/// The division of an array into tiles, one for each group. Each thread takes `rows` packs.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Tiles {
    pub group_size: u32,
    rows: usize,
}

impl Tiles {
    pub(crate) const fn new(group_size: u32, rows: usize) -> Self {
        Self { group_size, rows }
    }

    pub(crate) fn count<T>(self, len: usize) -> usize {
        len.div_ceil(self.group_size as usize * self.rows * widest_pack::<T>())
    }

    pub(crate) fn specialise<T: Scalar>(self, kernels: &'static str) -> Program {
        Program::new::<T>(kernels, self.group_size, widest_pack::<T>()).define("ROWS", self.rows)
    }

    pub(crate) fn program<T: Scalar>(self) -> Program {
        self.specialise::<T>(include_str!("kernel.cl"))
    }
}

impl fmt::Display for Tiles {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "groups of {}, {} bytes a thread", self.group_size, 16 * self.rows)
    }
}

/// Sums arrays of one length.
pub(crate) struct Reducer<T> {
    kernel: Kernel,
    pub tile_sums: Buffer<T>,
}

impl<T: Scalar> Reducer<T> {
    pub(crate) fn new(device: &Accelerator, tiles: Tiles, len: usize) -> Result<Self> {
        let kernel = device.compile(&tiles.program::<T>())?.kernel("tile_sums")?;
        Ok(Self { kernel, tile_sums: device.alloc(tiles.count::<T>(len))? })
    }

    fn sum(&self, values: &Buffer<T>, sums: &Buffer<T>) -> Result<()> {
        self.kernel.launch(sums.len(), &[sums.arg(), values.arg(), (values.len() as u64).into()])
    }

    pub(crate) fn sum_tiles(&self, values: &Buffer<T>) -> Result<()> {
        self.sum(values, &self.tile_sums)
    }

    pub(crate) fn total(&self, values: &Buffer<T>, total: &mut Buffer<T>) -> Result<()> {
        self.sum_tiles(values).and_then(|()| self.sum(&self.tile_sums, total))
    }
}
