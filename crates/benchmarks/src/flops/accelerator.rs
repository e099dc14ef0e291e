//! Launches `kernel.cl`.

use rankwise_compute::{Accelerator, Arg, Device, Memory, Program};
use rankwise_model::hardware::DeviceKind;

use super::problem::{ADDEND, Chains, FACTOR, Flops, Size};
use crate::failure::Result;
use crate::harness::{Harness, Method};
use crate::number::Real;

const GROUP_SIZE: u32 = 256;
const CHAINS_PER_THREAD: usize = 8;
/// A longer loop body wastes fewer slots on counting; a shorter one fits a smaller cache.
const UNROLLS: [usize; 2] = [32, 128];

fn program<T: Real>(unroll: usize) -> Program {
    Program::new::<T>(include_str!("kernel.cl"), GROUP_SIZE, 1)
        .define("CHAINS", CHAINS_PER_THREAD)
        .define("UNROLL", unroll)
}

pub(super) fn programs() -> Vec<Program> {
    UNROLLS
        .into_iter()
        .flat_map(|unroll| [program::<f32>(unroll), program::<f64>(unroll)])
        .collect()
}

impl Flops for Accelerator {
    fn size(&self) -> Size {
        let (groups_per_unit, steps) = match self.info().kind {
            DeviceKind::Gpu => (32, 1 << 14),
            DeviceKind::Cpu => (8, 1 << 10),
        };
        let groups = self.info().compute_units as usize * groups_per_unit;
        Size { chains: groups * GROUP_SIZE as usize * CHAINS_PER_THREAD, steps }
    }

    fn methods<'a, T: Real>(
        harness: &Harness<'a, Self>,
    ) -> Result<Vec<Method<'a, Chains<Self, T>>>> {
        let [factor, addend] = [FACTOR, ADDEND].map(|constant| Arg::from(T::from_f64(constant)));
        harness.methods(&UNROLLS, |unroll| {
            let kernel = harness.device.compile(&program::<T>(unroll))?.kernel("fma_chains")?;
            let name = format!("{CHAINS_PER_THREAD} chains a thread, unrolled {unroll} times");
            Ok(Method::new(
                name,
                move |Chains { steps, starts, ends, .. }: &mut Chains<Self, T>| {
                    let args = [ends.arg(), starts.arg(), factor, addend, (*steps).into()];
                    kernel.launch_threads(ends.len() / CHAINS_PER_THREAD, &args)
                },
            ))
        })
    }
}
