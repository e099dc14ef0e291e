//! Writes and compares 64-bit words where they are, since there are too many to fetch.

use rankwise_compute::{
    Accelerator, Arg, Buffer, Cpu, Device, Element, HostBuffer, Memory, Program, Result, vectorized,
};

use crate::number::in_page;
use crate::random::split_mix;

/// Each word has the `random` bits of a function of its index, and then has some `flipped`.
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
pub(super) struct Wrong {
    pub words: u64,
    /// All that were wrong in any word.
    pub bits: u64,
}

impl Wrong {
    #[inline(always)]
    pub(super) fn and(self, other: Self) -> Self {
        Self { words: self.words + other.words, bits: self.bits | other.bits }
    }
}

/// What has been found wrong, in the device's memory so that finding it does not wait for the host.
pub(super) struct Tally<D: Device>(D::Buffer<u32>);

impl<D: Device> Tally<D> {
    pub(super) fn new(device: &D) -> Result<Self> {
        device.upload(&[0; 3]).map(Self)
    }

    /// And starts anew.
    pub(super) fn take(&mut self) -> Result<Wrong> {
        let numbers = self.0.read(0..3)?.into_owned();
        self.0.write(0, &[0; 3])?;
        Ok(Wrong {
            words: numbers[0].into(),
            bits: u64::from(numbers[2]) << 32 | u64::from(numbers[1]),
        })
    }
}

pub(super) trait Scan: Device + Sized {
    fn write_pattern(&self, words: &mut Self::Buffer<u64>, pattern: Pattern) -> Result<()>;
    fn check_pattern(
        &self,
        words: &Self::Buffer<u64>,
        pattern: Pattern,
        tally: &mut Tally<Self>,
    ) -> Result<()>;
    /// Of arrays of whole words.
    fn compare<T: Element>(
        &self,
        arrays: [&Self::Buffer<T>; 2],
        tally: &mut Tally<Self>,
    ) -> Result<()>;
}

impl Scan for Cpu {
    fn write_pattern(&self, words: &mut HostBuffer<u64>, pattern: Pattern) -> Result<()> {
        self.map_chunks_mut(words, in_page::<u64>(), |start, words| {
            vectorized(
                #[inline(always)]
                || {
                    words
                        .iter_mut()
                        .enumerate()
                        .for_each(|(index, word)| *word = pattern.at(start + index))
                },
            );
        });
        Ok(())
    }

    fn check_pattern(
        &self,
        words: &HostBuffer<u64>,
        pattern: Pattern,
        tally: &mut Tally<Self>,
    ) -> Result<()> {
        count(self, words, |index| pattern.at(index), tally);
        Ok(())
    }

    fn compare<T: Element>(
        &self,
        arrays: [&HostBuffer<T>; 2],
        tally: &mut Tally<Self>,
    ) -> Result<()> {
        let [words, others]: [&[u64]; 2] = arrays.map(|array| bytemuck::cast_slice(array));
        count(self, words, |index| others[index], tally);
        Ok(())
    }
}

fn count(
    cpu: &Cpu,
    words: &[u64],
    right: impl Fn(usize) -> u64 + Sync,
    Tally(numbers): &mut Tally<Cpu>,
) {
    let shares = cpu.map_chunks(words, in_page::<u64>(), |start, words| {
        vectorized(
            #[inline(always)]
            || {
                let misses =
                    words.iter().enumerate().map(|(index, word)| word ^ right(start + index));
                misses
                    .map(|bits| Wrong { words: (bits != 0).into(), bits })
                    .fold(Wrong::default(), Wrong::and)
            },
        )
    });
    for Wrong { words, bits } in shares {
        numbers[0] = numbers[0].saturating_add(words as u32);
        numbers[1] |= bits as u32;
        numbers[2] |= (bits >> 32) as u32;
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

impl Scan for Accelerator {
    fn write_pattern(&self, words: &mut Buffer<u64>, pattern: Pattern) -> Result<()> {
        launch(self, "write_pattern", words.len(), &pattern_args(words, pattern))
    }

    fn check_pattern(
        &self,
        words: &Buffer<u64>,
        pattern: Pattern,
        tally: &mut Tally<Self>,
    ) -> Result<()> {
        let args = [pattern_args(words, pattern), vec![tally.0.arg()]].concat();
        launch(self, "check_pattern", words.len(), &args)
    }

    fn compare<T: Element>(
        &self,
        [one, other]: [&Buffer<T>; 2],
        tally: &mut Tally<Self>,
    ) -> Result<()> {
        let words = one.len().min(other.len()) * size_of::<T>() / 8;
        launch(
            self,
            "compare",
            words,
            &[one.arg(), other.arg(), (words as u64).into(), tally.0.arg()],
        )
    }
}
