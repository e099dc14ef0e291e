//! Launches `kernel.cl`.

use std::cell::RefCell;
use std::fmt;

use rankwise_compute::{Accelerator, Buffer, Device, Kernel, Memory, Program, Result, Scalar};

use crate::reduction::{Reducer, Tiles};

#[derive(Debug, Clone, Copy)]
pub(crate) struct Plan {
    pub tiles: Tiles,
    pub is_chained: bool,
}

impl Plan {
    /// The plan that works on any device.
    pub(crate) const SAFE: Self = Self { tiles: Tiles::new(256, 4), is_chained: false };

    pub(super) const fn chained(group_size: u32, rows: usize) -> Self {
        Self { tiles: Tiles::new(group_size, rows), is_chained: true }
    }

    pub(crate) fn program<T: Scalar>(self) -> Program {
        let kernels = concat!(include_str!("../warp.cl"), include_str!("kernel.cl"));
        self.tiles.specialise::<T>(kernels).define("CHAINED", self.is_chained.into())
    }
}

impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}, {}", if self.is_chained { "chained" } else { "sums first" }, self.tiles)
    }
}

/// Scans arrays of one length.
pub(crate) struct Scanner<T> {
    kernel: Kernel,
    tiles: usize,
    links: Links<T>,
}

/// The means by which a tile learns the sum of the tiles before it.
enum Links<T> {
    Chain(RefCell<Buffer<u64>>),
    Sums(Reducer<T>, Box<Scanner<T>>),
    /// There is only one tile.
    None,
}

impl<T: Scalar> Scanner<T> {
    pub(crate) fn new(device: &Accelerator, plan: Plan, len: usize) -> Result<Self> {
        let kernel = device.compile(&plan.program::<T>())?.kernel("scan")?;
        let tiles = plan.tiles.count::<T>(len);
        let links = match (plan.is_chained, tiles) {
            (true, _) => Links::Chain(device.alloc(1 + tiles * size_of::<T>() / 4)?.into()),
            (false, 1) => Links::None,
            (false, _) => Links::Sums(
                Reducer::new(device, plan.tiles, len)?,
                Self::new(device, plan, tiles)?.into(),
            ),
        };
        Ok(Self { kernel, tiles, links })
    }

    /// Writes the running sums, each plus `start`, to `sums`, which may be `values`.
    pub(crate) fn scan(&self, values: &Buffer<T>, sums: &Buffer<T>, start: T) -> Result<()> {
        let links = match &self.links {
            Links::Chain(links) => {
                links.borrow_mut().poison()?;
                links.borrow().arg()
            }
            Links::Sums(reducer, upper) => {
                reducer.sum_tiles(values)?;
                upper.scan(&reducer.tile_sums, &reducer.tile_sums, T::zeroed())?;
                reducer.tile_sums.arg()
            }
            Links::None => values.arg(),
        };
        self.kernel.launch(
            self.tiles,
            &[sums.arg(), values.arg(), (values.len() as u64).into(), start.into(), links],
        )
    }
}
