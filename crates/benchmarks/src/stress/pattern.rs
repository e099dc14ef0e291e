//! Fills nearly all free memory with one pattern after another, and reads each back.
//!
//! All of it is written before any is read, so that the data has left the caches, and so that two
//! addresses that alias the same cell are noticed.

use std::time::Duration;

use bytesize::ByteSize;
use rankwise_compute::{Error, Memory};
use rankwise_model::bench::Role;

use super::compare::{self, BitErrors, Compare, ErrorCounter, Pattern};
use crate::failure::{Failure, Result};
use crate::harness::{Harness, Metric, Work};
use crate::random::split_mix;
use crate::timing::Passes;
use crate::{Benchmark, Scope, StressFault};

pub(crate) const BENCHMARK: Benchmark = Benchmark {
    name: "pattern",
    summary: "patterns in nearly all free memory",
    scope: Scope::Device,
    on_cpu: Some(run),
    on_accelerator: run,
    programs: || vec![compare::program()],
};

const CHUNK_WORDS: usize = 1 << 25;
const STRIPES: u64 = 0x5555_5555_5555_5555;
/// The patterns, each as its random bits and its flipped bits. With them every cell holds both
/// values, next to equal and next to opposite neighbours.
const PATTERNS: [(u64, u64); 6] = [(!0, 0), (!0, !0), (0, 0), (0, !0), (0, STRIPES), (0, !STRIPES)];

fn run<D: Compare>(harness: &Harness<D>) {
    harness.run_part("", |_| {
        let mut counter = ErrorCounter::new(harness.device)?;
        // A first launch makes the driver allocate its own memory before the test takes the rest.
        harness.device.write_pattern(&mut harness.device.alloc(1)?, Pattern::default())?;
        let mut chunks = allocate_chunks(harness)?;
        let bytes = 8 * chunks.iter().map(Memory::len).sum::<usize>();
        let metric = Metric::new("pattern", ByteSize(bytes as u64), Work::Memory(2 * bytes))
            .with_role(Role::MemoryTest);
        let times = PATTERNS
            .into_iter()
            .map(|pattern| test_pattern(harness, &mut chunks, pattern, &mut counter));
        harness.report_passes(
            &metric,
            "six patterns",
            times.collect::<Result<_>>().map(|times| Passes { times, runs: 1 }),
        )
    });
}

/// Allocates the memory to test in chunks, since the free memory need not be contiguous.
fn allocate_chunks<D: Compare>(harness: &Harness<D>) -> Result<Vec<D::Buffer<u64>>> {
    let budget = harness.budget()?;
    let allowed = harness.settings.stress.memory.map_or(usize::MAX, |bytes| bytes as usize / 8);
    let mut left = budget.max_elements(8).min(allowed).max(1);
    let mut chunks = Vec::new();
    while left > 0 {
        harness.heartbeat("");
        let len = left.min(CHUNK_WORDS).min(budget.max_buffer_elements(8).max(1));
        match harness.device.alloc(len) {
            // The driver rounds each chunk up, so the last few may not fit.
            Err(Error::OutOfMemory { .. }) if left < chunks.len() * CHUNK_WORDS / 10 => break,
            chunk => chunks.push(chunk?),
        }
        left -= len;
    }
    Ok(chunks)
}

fn test_pattern<D: Compare>(
    harness: &Harness<D>,
    chunks: &mut [D::Buffer<u64>],
    (random, flipped): (u64, u64),
    counter: &mut ErrorCounter<D>,
) -> Result<Duration> {
    let Harness { device, settings, .. } = harness;
    let pattern =
        |chunk: usize| Pattern { key: split_mix(settings.seed, chunk as u64), random, flipped };
    let mut time = Duration::ZERO;
    let mut errors = BitErrors::default();
    let mut first = None;
    for (number, chunk) in chunks.iter_mut().enumerate() {
        harness.heartbeat("");
        time += device.time(&mut || device.write_pattern(chunk, pattern(number)))?;
    }
    if let (Some(StressFault::FlippedBit), Some(chunk)) = (settings.stress.fault, chunks.last_mut())
    {
        let index = chunk.len() - 1;
        let word = chunk.read(index..index + 1)?[0];
        chunk.write(index, &[word ^ 1 << 37])?;
    }
    for (number, chunk) in chunks.iter().enumerate() {
        harness.heartbeat("");
        time += device.time(&mut || device.check_pattern(chunk, pattern(number), counter))?;
        errors = errors.merge(counter.take()?);
        if first.is_none() && errors.bits != 0 {
            first = Some(number + 1);
        }
    }
    let Some(first) = first else { return Ok(time) };
    Err(Failure::WrongResult(format!(
        "the memory test read back different data than it wrote in {} (bit mask {:#018x}, first in chunk {first} of {})",
        errors.describe_words(),
        errors.bits,
        chunks.len()
    )))
}
