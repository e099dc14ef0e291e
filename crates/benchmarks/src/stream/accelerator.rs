//! Launches `kernel.cl`.

use rankwise_compute::{Accelerator, Arg, Buffer, Kernel, Memory, Program};

use super::problem::{Arrays, FACTOR, Loop, Stream};
use crate::failure::Result;
use crate::harness::{Harness, Method};
use crate::number::Real;

/// The packs that each thread of the dot product adds up.
const DOT_PACKS: usize = 32;

/// A launch shape. The shapes differ in the bytes that they keep in flight, and each loop has its
/// own best amount.
#[derive(Clone, Copy)]
struct Launch {
    group_size: u32,
    pack_bytes: usize,
}

const LAUNCHES: [Launch; 3] = [
    Launch { group_size: 128, pack_bytes: 16 },
    Launch { group_size: 128, pack_bytes: 8 },
    Launch { group_size: 1024, pack_bytes: 16 },
];

impl Launch {
    fn lanes<T>(self) -> usize {
        self.pack_bytes / size_of::<T>()
    }

    fn program<T: Real>(self) -> Program {
        Program::new::<T>(include_str!("kernel.cl"), self.group_size, self.lanes::<T>())
            .define("DOT_PACKS", DOT_PACKS)
    }
}

pub(super) fn programs() -> Vec<Program> {
    LAUNCHES.iter().flat_map(|launch| [launch.program::<f32>(), launch.program::<f64>()]).collect()
}

/// The triad on its own, for arrays of whole packs.
pub(crate) struct Triad(Kernel);

impl Triad {
    pub(crate) fn new(device: &Accelerator) -> Result<Self> {
        Ok(Self(device.compile(&LAUNCHES[0].program::<f32>())?.kernel("stream_triad")?))
    }

    pub(crate) fn run(&self, [a, b, out]: &[Buffer<f32>; 3]) -> rankwise_compute::Result<()> {
        let args = [out.arg(), a.arg(), b.arg(), (FACTOR as f32).into(), (out.len() as u64).into()];
        self.0.launch_threads(out.len() / LAUNCHES[0].lanes::<f32>(), &args)
    }
}

impl Stream for Accelerator {
    fn methods<'a, T: Real>(
        harness: &Harness<'a, Self>,
        which: Loop,
    ) -> Result<Vec<Method<'a, Arrays<Self, T>>>> {
        harness.methods(&LAUNCHES, |launch| {
            let module = harness.device.compile(&launch.program::<T>())?;
            let name =
                format!("groups of {}, {} bytes an access", launch.group_size, launch.pack_bytes);
            let lanes = launch.lanes::<T>();
            if which == Loop::Dot {
                let (partials, total) =
                    (module.kernel("dot_partials")?, module.kernel("dot_total")?);
                // `out` is free during this loop, and longer than the list of partial sums.
                return Ok(Method::new(
                    name,
                    move |Arrays { a, b, out, sum, .. }: &mut Arrays<Self, T>| {
                        let groups =
                            a.len().div_ceil(launch.group_size as usize * DOT_PACKS * lanes);
                        partials.launch(
                            groups,
                            &[out.arg(), a.arg(), b.arg(), (a.len() as u64).into()],
                        )?;
                        total.launch(1, &[sum.arg(), out.arg(), (groups as u32).into()])
                    },
                ));
            }
            let kernel = module.kernel(&format!("stream_{which}"))?;
            let factor = Arg::from(T::from_f64(FACTOR));
            Ok(Method::new(name, move |Arrays { a, b, out, .. }: &mut Arrays<Self, T>| {
                let len = out.len();
                kernel.launch_threads(
                    len / lanes + len % lanes,
                    &[out.arg(), a.arg(), b.arg(), factor, (len as u64).into()],
                )
            }))
        })
    }
}
