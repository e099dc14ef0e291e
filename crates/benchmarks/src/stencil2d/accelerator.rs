//! Launches `kernel.cl` and `cells.cl`.

use rankwise_compute::{Accelerator, Arg, Buffer, Device, Kernel, Memory, PinnedBuffer, Program};

use super::grids::Grids;
use super::layout::{HaloCells, Layout};
use super::problem::{HaloExchange, Stencil};
use super::schedule::Sweep;
use crate::Shape;
use crate::failure::Result;
use crate::harness::{Harness, Method};
use crate::number::{Real, widest_pack, widest_pack_dividing};

/// The launch shapes, each as rows per thread and threads per group.
const TILES: [Shape; 2] = [Shape { rows: 4, columns: 128 }, Shape { rows: 3, columns: 128 }];

fn program<T: Real>(tile: Shape, lanes: usize) -> Program {
    Program::new::<T>(
        concat!(include_str!("value.cl"), include_str!("kernel.cl")),
        tile.columns as u32,
        lanes,
    )
    .define("ROWS", tile.rows)
}

fn cells_program<T: Real>() -> Program {
    Program::new::<T>(concat!(include_str!("value.cl"), include_str!("cells.cl")), 128, 1)
}

pub(super) fn programs() -> Vec<Program> {
    fn of<T: Real>() -> Vec<Program> {
        TILES
            .into_iter()
            .flat_map(|tile| [1, widest_pack::<T>()].map(|lanes| program::<T>(tile, lanes)))
            .chain([cells_program::<T>()])
            .collect()
    }
    [of::<f32>(), of::<f64>()].concat()
}

impl Stencil for Accelerator {
    fn methods<'a, T: Real>(
        harness: &Harness<'a, Self>,
        shape: Shape,
    ) -> Result<Vec<Method<'a, Grids<'a, Self, T>>>> {
        let lanes = widest_pack_dividing::<T>(&[shape.columns]);
        let packs_across = shape.columns / lanes;
        let [rows, width] = [shape.rows, packs_across].map(|count| Arg::from(count as u32));
        let tiles = harness.settings.stencil.tile.map_or(TILES.to_vec(), |chosen| vec![chosen]);
        harness.methods(&tiles, |tile| {
            let kernel = harness.device.compile(&program::<T>(tile, lanes))?.kernel("sweep")?;
            let groups = shape.rows.div_ceil(tile.rows) * packs_across.div_ceil(tile.columns);
            let name = format!("{} rows a thread, groups of {}", tile.rows, tile.columns);
            Ok(Method::new(name, move |grids: &mut Grids<Self, T>| {
                let Sweep { center, cardinal, diagonal, halo } = grids.advance();
                let [center, cardinal, diagonal, halo] =
                    [center, cardinal, diagonal, halo].map(Arg::from);
                let (next, grid) = (grids.current.arg(), grids.previous.arg());
                kernel.launch(groups, &[next, grid, rows, width, center, cardinal, diagonal, halo])
            }))
        })
    }

    fn halo_exchange<T: Real>(&self, layout: &Layout) -> Result<Box<dyn HaloExchange<Self, T>>> {
        let module = self.compile(&cells_program::<T>())?;
        let HaloCells { sent, received, frame } = layout.halo_cells();
        let list = |kernel: &str, indices: &[u64]| {
            let buffer = self.upload(indices)?;
            Result::<_>::Ok(IndexedKernel { kernel: module.kernel(kernel)?, indices: buffer })
        };
        Ok(Box::new(HaloBuffers {
            fetch: list("fetch", &sent)?,
            put: list("put", &received)?,
            redo: list("redo", &frame)?,
            values: self.alloc(sent.len().max(received.len()))?,
            sent: self.alloc_pinned(sent.len())?,
            received: self.alloc_pinned(received.len())?,
        }))
    }
}

/// A kernel that runs one thread for each listed cell.
struct IndexedKernel {
    kernel: Kernel,
    indices: Buffer<u64>,
}

impl IndexedKernel {
    fn launch(&self, arrays: [Arg; 2], more: &[Arg]) -> rankwise_compute::Result<()> {
        let list = [self.indices.arg(), (self.indices.len() as u64).into()];
        self.kernel.launch_threads(self.indices.len(), &[&arrays, &list, more].concat())
    }
}

struct HaloBuffers<T> {
    fetch: IndexedKernel,
    put: IndexedKernel,
    redo: IndexedKernel,
    values: Buffer<T>,
    sent: PinnedBuffer<T>,
    received: PinnedBuffer<T>,
}

impl<T: Real> HaloExchange<Accelerator, T> for HaloBuffers<T> {
    fn pack(&mut self, grids: &Grids<Accelerator, T>) -> rankwise_compute::Result<()> {
        self.fetch.launch([self.values.arg(), grids.current.arg()], &[])?;
        self.values.read_into(0, &mut self.sent)
    }

    fn buffers(&mut self) -> (&[T], &mut [T]) {
        (&self.sent, &mut self.received)
    }

    fn unpack(&mut self, grids: &mut Grids<Accelerator, T>) -> rankwise_compute::Result<()> {
        self.values.write(0, &self.received)?;
        self.put.launch([grids.previous.arg(), self.values.arg()], &[])?;
        let Sweep { center, cardinal, diagonal, halo } = grids.last_sweep();
        let array = grids.layout.array;
        let sides = [array.rows, array.columns].map(|side| Arg::from(side as u64));
        let more = [&sides[..], &[center, cardinal, diagonal, halo].map(Arg::from)].concat();
        self.redo.launch([grids.current.arg(), grids.previous.arg()], &more)
    }
}
