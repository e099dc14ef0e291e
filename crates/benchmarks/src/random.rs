//! Random inputs that are a function of their index.
//!
//! Constant data hides wrong indexing and draws less power than real data. As a function of the
//! index, gigabytes of it can be made on the device and known to a check without being stored.

use rankwise_compute::{Accelerator, Buffer, Cpu, Device, HostBuffer, Memory, Program, vectorized};

use crate::failure::Result;
use crate::number::Real;

const GOLDEN: u64 = 0x9e37_79b9_7f4a_7c15;

/// An endless array of uniform values.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Random {
    key: u64,
    low: f64,
    high: f64,
    /// The number of random bits in a value. The default is the whole mantissa.
    bits: Option<u32>,
}

impl Random {
    /// Values in [-1, 1). Each `array` of one `seed` is unrelated to the others.
    pub(crate) fn signed(seed: u64, array: u64) -> Self {
        Self { key: split_mix(split_mix(seed, 1), array), low: -1.0, high: 1.0, bits: None }
    }

    /// Values in [0, 1).
    pub(crate) fn positive(seed: u64, array: u64) -> Self {
        Self { low: 0.0, ..Self::signed(seed, array) }
    }

    /// The odd numbers from -15 to 15.
    pub(crate) fn odd(seed: u64, array: u64) -> Self {
        Self { low: -15.0, high: 17.0, bits: Some(4), ..Self::signed(seed, array) }
    }

    /// The same array, from `index` on.
    pub(crate) fn starting_at(self, index: usize) -> Self {
        Self { key: self.key.wrapping_add((index as u64).wrapping_mul(GOLDEN)), ..self }
    }

    /// Returns the value at `index`. No step rounds, so every device computes the same bits.
    #[inline(always)]
    pub(crate) fn at<T: Real>(self, index: usize) -> T {
        let whole = split_mix(self.key, index as u64) >> (64 - self.bits::<T>());
        T::from_f64(self.low + self.step::<T>() * whole.cast_signed() as f64)
    }

    #[inline(always)]
    fn step<T: Real>(self) -> f64 {
        (self.high - self.low) / (1u64 << self.bits::<T>()) as f64
    }

    #[inline(always)]
    fn bits<T: Real>(self) -> u32 {
        self.bits.unwrap_or(T::MANTISSA_BITS)
    }

    pub(crate) fn fill<T: Real>(self, cpu: &Cpu, values: &mut [T]) {
        cpu.map_chunks_mut(values, 1, |start, part| {
            self.starting_at(start).fill_on_this_thread(part)
        });
    }

    fn fill_on_this_thread<T: Real>(self, values: &mut [T]) {
        vectorized(
            #[inline(always)]
            || {
                for (index, value) in values.iter_mut().enumerate() {
                    *value = self.at(index);
                }
            },
        );
    }
}

#[inline(always)]
pub(crate) fn split_mix(key: u64, index: u64) -> u64 {
    let bits = key.wrapping_add(index.wrapping_mul(GOLDEN));
    let bits = (bits ^ (bits >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let bits = (bits ^ (bits >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ (bits >> 31)
}

/// A device that makes random data in its own memory.
pub(crate) trait Generate: Device {
    /// Fills rows of `columns` values, which begin `stride` apart in the random array.
    fn fill_rows<T: Real>(
        &self,
        buffer: &mut Self::Buffer<T>,
        random: Random,
        columns: usize,
        stride: usize,
    ) -> Result<()>;

    fn fill_random<T: Real>(&self, buffer: &mut Self::Buffer<T>, random: Random) -> Result<()> {
        self.fill_rows(buffer, random, 1, 1)
    }

    fn alloc_random<T: Real>(&self, len: usize, random: Random) -> Result<Self::Buffer<T>> {
        let mut buffer = self.alloc(len)?;
        self.fill_random(&mut buffer, random)?;
        Ok(buffer)
    }
}

impl Generate for Cpu {
    fn fill_rows<T: Real>(
        &self,
        buffer: &mut HostBuffer<T>,
        random: Random,
        columns: usize,
        stride: usize,
    ) -> Result<()> {
        if columns == stride {
            random.fill(self, buffer);
        } else {
            self.map_chunks_mut(buffer, columns, |start, rows| {
                for (row, values) in (start / columns..).zip(rows.chunks_mut(columns)) {
                    random.starting_at(row * stride).fill_on_this_thread(values);
                }
            });
        }
        Ok(())
    }
}

impl Generate for Accelerator {
    fn fill_rows<T: Real>(
        &self,
        buffer: &mut Buffer<T>,
        random: Random,
        columns: usize,
        stride: usize,
    ) -> Result<()> {
        let args = [
            buffer.arg(),
            (buffer.len() as u64).into(),
            (columns as u64).into(),
            (stride as u64).into(),
            random.key.into(),
            random.bits::<T>().into(),
            T::from_f64(random.low).into(),
            T::from_f64(random.step::<T>()).into(),
        ];
        Ok(self
            .compile(&program::<T>())?
            .kernel("fill_random")?
            .launch_threads(buffer.len(), &args)?)
    }
}

fn program<T: Real>() -> Program {
    Program::new::<T>(include_str!("random.cl"), 256, 1)
}

pub(crate) fn programs() -> [Program; 2] {
    [program::<f32>(), program::<f64>()]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_generator_is_split_mix_64() {
        assert_eq!(
            [1, 2].map(|index| split_mix(0, index)),
            [0xe220_a839_7b1d_cdaf, 0x6e78_9e6a_a1b9_65f4]
        );
    }

    #[test]
    fn values_fill_their_range_evenly() {
        for (random, low) in [(Random::signed(0, 0), -1.0), (Random::positive(0, 0), 0.0)] {
            let mut tenths = [0; 10];
            for index in 0..10_000 {
                tenths
                    [((f64::from(random.at::<f32>(index)) - low) / (1.0 - low) * 10.0) as usize] +=
                    1;
            }
            assert!(tenths.iter().all(|count| (900..1100).contains(count)), "{tenths:?}");
        }
    }
}
