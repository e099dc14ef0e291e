//! Writes and compares 64-bit words on the device, since there are too many to copy to the host.

use rankwise_compute::{
    Accelerator, Arg, Buffer, Cpu, Device, Element, HostBuffer, Memory, Program, Result, vectorized,
};

use crate::number::elements_per_page;
use crate::random::split_mix;

/// A test pattern. Each word takes the `random` bits from a hash of its index, and then inverts the
/// `flipped` bits.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Pattern {
    pub key: u64,
    pub random: u64,
    pub flipped: u64,
}

impl Pattern {
    #[inline(always)]
    fn at(self, index: usize) -> u64 {
        split_mix(self.key, index as u64) & self.random ^ self.flipped
    }
}

#[derive(Debug, Clone, Copy, Default)]
pub(super) struct BitErrors {
    /// The number of 64-bit words that differ.
    pub words: u64,
    /// The mask of the bits that differ in any word.
    pub bits: u64,
}

impl BitErrors {
    #[inline(always)]
    pub(super) fn merge(self, other: Self) -> Self {
        Self { words: self.words + other.words, bits: self.bits | other.bits }
    }

    pub(super) fn describe_words(self) -> String {
        match self.words {
            1 => "one 64-bit word".to_owned(),
            words => format!("{words} 64-bit words"),
        }
    }
}

/// Counts bit errors in device memory, so that the device does not wait for the host.
pub(super) struct ErrorCounter<D: Device>(D::Buffer<u32>);

impl<D: Device> ErrorCounter<D> {
    pub(super) fn new(device: &D) -> Result<Self> {
        device.upload(&[0; 3]).map(Self)
    }

    /// Returns the errors so far, and resets the counters.
    pub(super) fn take(&mut self) -> Result<BitErrors> {
        let counters = self.0.read(0..3)?.into_owned();
        self.0.write(0, &[0; 3])?;
        Ok(BitErrors {
            words: counters[0].into(),
            bits: u64::from(counters[2]) << 32 | u64::from(counters[1]),
        })
    }
}

pub(super) trait Compare: Device + Sized {
    fn write_pattern(&self, words: &mut Self::Buffer<u64>, pattern: Pattern) -> Result<()>;
    fn check_pattern(
        &self,
        words: &Self::Buffer<u64>,
        pattern: Pattern,
        counter: &mut ErrorCounter<Self>,
    ) -> Result<()>;
    /// Compares two arrays, which must hold whole words.
    fn compare<T: Element>(
        &self,
        arrays: [&Self::Buffer<T>; 2],
        counter: &mut ErrorCounter<Self>,
    ) -> Result<()>;
}

impl Compare for Cpu {
    fn write_pattern(&self, words: &mut HostBuffer<u64>, pattern: Pattern) -> Result<()> {
        self.map_chunks_mut(words, elements_per_page::<u64>(), |start, words| {
            vectorized(
                #[inline(always)]
                || {
                    for (index, word) in words.iter_mut().enumerate() {
                        *word = pattern.at(start + index);
                    }
                },
            );
        });
        Ok(())
    }

    fn check_pattern(
        &self,
        words: &HostBuffer<u64>,
        pattern: Pattern,
        counter: &mut ErrorCounter<Self>,
    ) -> Result<()> {
        count_errors(self, words, |index| pattern.at(index), counter);
        Ok(())
    }

    fn compare<T: Element>(
        &self,
        arrays: [&HostBuffer<T>; 2],
        counter: &mut ErrorCounter<Self>,
    ) -> Result<()> {
        let [words, others]: [&[u64]; 2] = arrays.map(|array| bytemuck::cast_slice(array));
        count_errors(self, words, |index| others[index], counter);
        Ok(())
    }
}

fn count_errors(
    cpu: &Cpu,
    words: &[u64],
    expected: impl Fn(usize) -> u64 + Sync,
    ErrorCounter(counters): &mut ErrorCounter<Cpu>,
) {
    let shares = cpu.map_chunks(words, elements_per_page::<u64>(), |start, words| {
        vectorized(
            #[inline(always)]
            || {
                let differences =
                    words.iter().enumerate().map(|(index, word)| word ^ expected(start + index));
                differences
                    .map(|bits| BitErrors { words: (bits != 0).into(), bits })
                    .fold(BitErrors::default(), BitErrors::merge)
            },
        )
    });
    for BitErrors { words, bits } in shares {
        counters[0] = counters[0].saturating_add(words as u32);
        counters[1] |= bits as u32;
        counters[2] |= (bits >> 32) as u32;
    }
}

pub(super) fn program() -> Program {
    Program::new::<u64>(include_str!("kernel.cl"), 256, 1)
}

fn launch(device: &Accelerator, kernel: &str, words: usize, args: &[Arg]) -> Result<()> {
    device.compile(&program())?.kernel(kernel)?.launch_threads(words, args)
}

fn pattern_args(words: &Buffer<u64>, Pattern { key, random, flipped }: Pattern) -> Vec<Arg> {
    vec![words.arg(), (words.len() as u64).into(), key.into(), random.into(), flipped.into()]
}

impl Compare for Accelerator {
    fn write_pattern(&self, words: &mut Buffer<u64>, pattern: Pattern) -> Result<()> {
        launch(self, "write_pattern", words.len(), &pattern_args(words, pattern))
    }

    fn check_pattern(
        &self,
        words: &Buffer<u64>,
        pattern: Pattern,
        counter: &mut ErrorCounter<Self>,
    ) -> Result<()> {
        let args = [pattern_args(words, pattern), vec![counter.0.arg()]].concat();
        launch(self, "check_pattern", words.len(), &args)
    }

    fn compare<T: Element>(
        &self,
        [one, other]: [&Buffer<T>; 2],
        counter: &mut ErrorCounter<Self>,
    ) -> Result<()> {
        let words = one.len().min(other.len()) * size_of::<T>() / 8;
        launch(
            self,
            "compare",
            words,
            &[one.arg(), other.arg(), (words as u64).into(), counter.0.arg()],
        )
    }
}
