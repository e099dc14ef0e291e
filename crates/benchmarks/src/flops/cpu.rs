//! FMA chains in the host's vector registers.

use pulp::{Arch, Simd, WithSimd};
use rankwise_compute::Cpu;

use super::problem::{ADDEND, Chains, FACTOR, Flops, Size};
use crate::failure::Result;
use crate::harness::{Harness, Method};
use crate::number::Real;

/// Threads get multiples of this many chains, which is a whole number of blocks for every register
/// count and width.
const GRANULE: usize = 24 * 16;

impl Flops for Cpu {
    fn size(&self) -> Size {
        Size { chains: self.threads() * 32 * GRANULE, steps: 1 << 14 }
    }

    fn methods<'a, T: Real>(
        harness: &Harness<'a, Self>,
    ) -> Result<Vec<Method<'a, Chains<Self, T>>>> {
        let cpu = harness.device;
        Ok(vec![Method::new(
            "vector registers",
            move |Chains { steps, starts, ends, .. }: &mut Chains<Cpu, T>| {
                cpu.map_chunks_mut(ends, GRANULE, |first, ends| {
                    Arch::new().dispatch(Advance { starts: &starts[first..], ends, steps: *steps });
                });
                Ok(())
            },
        )])
    }
}

struct Advance<'a, T> {
    starts: &'a [T],
    ends: &'a mut [T],
    steps: u32,
}

impl<T: Real> WithSimd for Advance<'_, T> {
    type Output = ();

    /// Runs as many chains as fit in registers beside the two constants, to hide the latency of the
    /// FMA units.
    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        if S::REGISTER_COUNT >= 32 {
            self.in_blocks::<S, 24>(simd)
        } else {
            self.in_blocks::<S, 12>(simd)
        }
    }
}

impl<T: Real> Advance<'_, T> {
    #[inline(always)]
    fn in_blocks<S: Simd, const REGISTERS: usize>(self, simd: S) {
        let (factor, addend) = (T::from_f64(FACTOR).splat(simd), T::from_f64(ADDEND).splat(simd));
        let block = REGISTERS * size_of::<T::Vector<S>>() / size_of::<T>();
        for (ends, starts) in self.ends.chunks_exact_mut(block).zip(self.starts.chunks_exact(block))
        {
            let mut registers = [factor; REGISTERS];
            bytemuck::cast_slice_mut(&mut registers).copy_from_slice(starts);
            for _ in 0..self.steps {
                for x in &mut registers {
                    *x = T::vector_fma(simd, *x, factor, addend);
                }
            }
            ends.copy_from_slice(bytemuck::cast_slice(&registers));
        }
    }
}
