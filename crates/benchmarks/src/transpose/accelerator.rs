//! Launches `kernel.cl`.

use rankwise_compute::{Accelerator, Program, Scalar};

use super::problem::{Matrices, Transpose};
use crate::Shape;
use crate::failure::Result;
use crate::harness::{Harness, Method};
use crate::number::{Value, widest_pack, widest_pack_dividing};

#[derive(Clone, Copy)]
struct Tiling {
    group_size: u32,
    side: usize,
}

impl Tiling {
    fn candidates<T>() -> [Self; 2] {
        let pairs =
            if size_of::<T>() == 4 { [(256, 64), (512, 64)] } else { [(256, 32), (1024, 64)] };
        pairs.map(|(group_size, side)| Self { group_size, side })
    }

    fn program<T: Scalar>(self, lanes: usize) -> Program {
        Program::new::<T>(include_str!("kernel.cl"), self.group_size, lanes)
            .define("TILE", self.side)
    }
}

pub(super) fn programs() -> Vec<Program> {
    fn of<T: Scalar>() -> Vec<Program> {
        Tiling::candidates::<T>()
            .iter()
            .flat_map(|tiling| [1, widest_pack::<T>()].map(|lanes| tiling.program::<T>(lanes)))
            .collect()
    }
    [of::<f32>(), of::<f64>(), of::<u32>(), of::<u64>()].concat()
}

impl Transpose for Accelerator {
    fn methods<'a, T: Value + Scalar, F>(
        harness: &Harness<'a, Self>,
        shape: Shape,
    ) -> Result<Vec<Method<'a, Matrices<Self, T, F>>>> {
        let Shape { rows, columns } = shape;
        let lanes = widest_pack_dividing::<T>(&[rows, columns]);
        harness.methods(&Tiling::candidates::<T>(), |tiling| {
            let kernel =
                harness.device.compile(&tiling.program::<T>(lanes))?.kernel("transpose")?;
            let tiles = rows.div_ceil(tiling.side) * columns.div_ceil(tiling.side);
            let name =
                format!("tiles of {}, groups of {}", Shape::square(tiling.side), tiling.group_size);
            Ok(Method::new(
                name,
                move |Matrices { input, transposed, .. }: &mut Matrices<Self, T, F>| {
                    kernel.launch(
                        tiles,
                        &[
                            transposed.arg(),
                            input.arg(),
                            (rows as u32).into(),
                            (columns as u32).into(),
                        ],
                    )
                },
            ))
        })
    }
}
