//! The kernels that `check` launches, and the work that each does.
//!
//! They are known by name, since the clock needs their work, and since a GPU's share of arithmetic
//! would take a CPU minutes. The tests on PoCL run the kernels' real source.

use std::collections::BTreeMap;
use std::sync::Mutex;

use crate::node::VISIBLE;
use crate::{array, clock};

/// Each kernel with its number of parameters.
const KERNELS: [(&str, usize); 11] = [
    ("fill_random", 8),
    ("stream_copy", 5),
    ("stream_add", 5),
    ("stream_triad", 5),
    ("dot_partials", 4),
    ("dot_total", 3),
    ("fma_chains", 5),
    ("gemm", 6),
    ("write_pattern", 5),
    ("check_pattern", 6),
    ("compare", 4),
];
const CHAINS_PER_THREAD: usize = 8;

pub struct Kernel {
    name: &'static str,
    parameters: usize,
    is_f64: bool,
}

impl Kernel {
    pub fn named(name: &str, is_f64: bool) -> Option<Self> {
        let (name, parameters) = KERNELS.into_iter().find(|kernel| kernel.0 == name)?;
        Some(Self { name, parameters, is_f64 })
    }

    /// rankwise pads every argument with zeros to eight bytes, so each is read as a `usize`.
    pub fn launch(&self, device: usize, blocks: usize, block_size: usize, arguments: usize) -> i32 {
        let pointers = array::<&usize>(arguments, self.parameters);
        let arguments = Vec::from_iter(pointers.iter().map(|&&argument| argument));
        clock::run(device, &[&[self.name.as_ptr().addr()], &arguments[..]].concat(), || {
            self.run(&arguments, blocks, block_size);
            let (work, rate) = self.work(&arguments, blocks * block_size);
            work as f64 / 1e9 / VISIBLE[device].number(rate)
        })
    }

    /// Returns the bytes or the operations of a launch, and the line that has their rate.
    fn work(&self, arguments: &[usize], threads: usize) -> (usize, &'static str) {
        let scalar_bytes = if self.is_f64 { 8 } else { 4 };
        let memory = |bytes| (bytes, "memory_gb_s");
        let fmas =
            |count: usize| (2 * count, if self.is_f64 { "f64_gflop_s" } else { "f32_gflop_s" });
        match (self.name, arguments) {
            ("stream_copy" | "dot_partials", &[.., len]) => memory(2 * len * scalar_bytes),
            ("stream_add" | "stream_triad", &[.., len]) => memory(3 * len * scalar_bytes),
            ("write_pattern" | "check_pattern", &[_, len, ..]) => memory(8 * len),
            ("fma_chains", &[.., steps]) => fmas(threads * CHAINS_PER_THREAD * steps),
            ("gemm", &[.., m, n, k]) => fmas(m * n * k),
            _ => memory(0),
        }
    }

    fn run(&self, arguments: &[usize], blocks: usize, block_size: usize) {
        let read = |address, len| self.read(address, len);
        let pairs = |a, b, len| read(a, len).into_iter().zip(read(b, len));
        let pattern = |key, random, flipped| move |index| split_mix(key, index) & random ^ flipped;
        match (self.name, arguments) {
            ("fill_random", &[out, len, columns, stride, key, bits, low, step]) => {
                let whole = |i| split_mix(key, i / columns * stride + i % columns) >> (64 - bits);
                let (low, step) = (self.scalar(low), self.scalar(step));
                self.write(out, (0..len).map(|index| low + step * whole(index) as f64));
            }
            ("stream_copy", &[out, a, _, _, len]) => self.write(out, read(a, len)),
            ("stream_add", &[out, a, b, _, len]) => {
                self.write(out, pairs(a, b, len).map(|(a, b)| a + b));
            }
            ("stream_triad", &[out, a, b, factor, len]) => {
                self.write(out, pairs(a, b, len).map(|(a, b)| a + self.scalar(factor) * b));
            }
            ("dot_partials", &[partials, a, b, len]) => {
                let mut sums = vec![0.0; blocks];
                sums[0] = pairs(a, b, len).map(|(a, b)| a * b).sum();
                self.write(partials, sums);
            }
            ("dot_total", &[total, partials, count]) => {
                self.write(total, [read(partials, count).iter().sum()]);
            }
            ("fma_chains", &[ends, starts, factor, addend, steps]) => {
                let starts = read(starts, blocks * block_size * CHAINS_PER_THREAD).into_iter();
                self.write(ends, starts.map(|start| self.chain(start, factor, addend, steps)));
            }
            ("gemm", &[c, a, b, m, n, k]) => {
                self.write(c, multiply(&read(a, m * k), &read(b, k * n), n, k));
            }
            ("write_pattern", &[words, len, key, random, flipped]) => {
                let values = Vec::from_iter((0..len).map(pattern(key, random, flipped)));
                array(words, len).copy_from_slice(&values);
            }
            ("check_pattern", &[words, len, key, random, flipped, tally]) => {
                count_errors(array(words, len), pattern(key, random, flipped), tally);
            }
            ("compare", &[words, others, len, tally]) => {
                count_errors(array(words, len), |index| array(others, len)[index], tally);
            }
            _ => unreachable!(),
        }
    }

    fn scalar(&self, bits: usize) -> f64 {
        if self.is_f64 { f64::from_bits(bits as u64) } else { f32::from_bits(bits as u32).into() }
    }

    fn read(&self, address: usize, len: usize) -> Vec<f64> {
        if self.is_f64 {
            array(address, len).to_vec()
        } else {
            array::<f32>(address, len).iter().map(|&value| value.into()).collect()
        }
    }

    fn write(&self, address: usize, values: impl IntoIterator<Item = f64>) {
        for (index, value) in values.into_iter().enumerate() {
            if self.is_f64 {
                array(address, index + 1)[index] = value;
            } else {
                array(address, index + 1)[index] = value as f32;
            }
        }
    }

    /// Returns the end of a chain of FMAs. Chains have few different starts, so the ends are kept.
    fn chain(&self, start: f64, factor: usize, addend: usize, steps: usize) -> f64 {
        static ENDS: Mutex<BTreeMap<[usize; 4], f64>> = Mutex::new(BTreeMap::new());
        let key = [start.to_bits() as usize, factor, addend, steps];
        let (factor, addend) = (self.scalar(factor), self.scalar(addend));
        let step = |x: f64, _| match self.is_f64 {
            true => x.mul_add(factor, addend),
            false => (x as f32).mul_add(factor as f32, addend as f32).into(),
        };
        *ENDS.lock().unwrap().entry(key).or_insert_with(|| (0..steps).fold(start, step))
    }
}

fn split_mix(key: usize, index: usize) -> usize {
    let bits = key.wrapping_add(index.wrapping_mul(0x9e37_79b9_7f4a_7c15));
    let bits = (bits ^ (bits >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let bits = (bits ^ (bits >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ (bits >> 31)
}

fn multiply(a: &[f64], b: &[f64], n: usize, k: usize) -> Vec<f64> {
    let mut c = vec![0.0; a.len() / k * n];
    for (c_row, a_row) in c.chunks_mut(n).zip(a.chunks(k)) {
        for (a, b_row) in a_row.iter().zip(b.chunks(n)) {
            for (c, b) in c_row.iter_mut().zip(b_row) {
                *c += a * b;
            }
        }
    }
    c
}

/// Adds to a tally of the wrong words, and of the low and the high half of their wrong bits.
fn count_errors(words: &[usize], expected: impl Fn(usize) -> usize, tally: usize) {
    let tally = array::<u32>(tally, 3);
    for (index, word) in words.iter().enumerate() {
        let wrong_bits = word ^ expected(index);
        tally[0] += u32::from(wrong_bits != 0);
        tally[1] |= wrong_bits as u32;
        tally[2] |= (wrong_bits >> 32) as u32;
    }
}
