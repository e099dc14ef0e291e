//! Copies between host and device, one blocking copy at a time, as `cudaMemcpy` makes them.
//!
//! As in SHOC, a download goes to the device and a readback comes from it.

use std::borrow::Cow;
use std::ops::Range;

use rankwise_compute::{Accelerator, Buffer, Device, Memory};
use rankwise_model::bench::Role;

use crate::check::{Checker, Exactly};
use crate::failure::Result;
use crate::harness::{Harness, Method, Metric, Problem, Work};
use crate::number::Real;
use crate::random::Random;
use crate::sizing::{MemoryBudget, format_bytes};
use crate::{Benchmark, Scope, Settings};

pub(crate) const BENCHMARK: Benchmark = Benchmark {
    name: "bus",
    summary: "copies between host and device, pinned and pageable",
    scope: Scope::Device,
    on_cpu: None,
    on_accelerator: run,
    programs: Vec::new,
};

/// The type as which the copied bytes are generated and checked.
type Word = f64;

#[derive(Clone, Copy, strum::Display)]
#[strum(serialize_all = "lowercase")]
enum Pages {
    Pinned,
    Pageable,
}

#[derive(Debug, Clone, Copy, PartialEq, strum::Display)]
#[strum(serialize_all = "lowercase")]
enum Direction {
    Download,
    Readback,
}

struct Transfer<'a> {
    direction: Direction,
    random: Random,
    host: HostSide<'a, Word>,
    device: Buffer<Word>,
}

impl Problem for Transfer<'_> {
    type Output = Word;

    fn output(&mut self) -> &mut dyn Memory<Word> {
        if self.direction == Direction::Download { &mut self.device } else { &mut self.host }
    }

    fn check(&self, checker: Checker) -> Result<()> {
        let arrived: &dyn Memory<Word> =
            if self.direction == Direction::Download { &self.device } else { &self.host };
        let random = self.random;
        checker.elements(arrived, move |index| Exactly(random.at::<Word>(index)))
    }
}

fn run(harness: &Harness<Accelerator>) {
    for pages in [Pages::Pinned, Pages::Pageable] {
        harness.run_part(&pages.to_string(), |harness| measure(harness, pages));
    }
}

fn measure(harness: &Harness<Accelerator>, pages: Pages) -> Result<()> {
    let Harness { device, settings, .. } = harness;
    let host_budget =
        MemoryBudget::new(device.host().info(), device.host().capacity()?, settings.quick);
    // Two arrays, since host and device can be the same memory.
    let sizes =
        sizes(settings, harness.budget()?.max_array_bytes(2).min(host_budget.max_array_bytes(2)));
    let longest = sizes[sizes.len() - 1] / size_of::<Word>();

    let (mut pinned, mut pageable);
    let host: &mut [Word] = match pages {
        Pages::Pinned => {
            pinned = device.alloc_pinned(longest)?;
            &mut pinned
        }
        // A program's own arrays also come from the ordinary allocator.
        Pages::Pageable => {
            pageable = vec![0.0; longest];
            &mut pageable
        }
    };
    let random = Random::signed(settings.seed, 0);
    for direction in [Direction::Download, Direction::Readback] {
        for &bytes in &sizes {
            let host = &mut host[..bytes / size_of::<Word>()];
            random.fill(device.host(), host);
            let on_device = device.upload(host)?;
            // Data that is still in the cores' own caches would be fetched from there, slowly.
            on_device.read_into(0, host)?;

            let size = format_bytes(bytes);
            let mut metric =
                Metric::new(format!("{direction}-{pages}-{size}"), size, Work::Link(bytes));
            if matches!(pages, Pages::Pinned) {
                metric.role = match direction {
                    Direction::Download => Role::HostToDevice,
                    Direction::Readback => Role::DeviceToHost,
                };
                let name = format!("{direction:?}");
                let atts = format!("{:7}kB", bytes >> 10);
                metric = metric
                    .with_shoc_row(format!("{name}Speed"), &atts, "GB/sec", 1.0)
                    .with_shoc_time_row(format!("{name}Time"), &atts, "ms", bytes as f64 / 1e6);
            }
            let copy = Method::new("blocking copy", |transfer: &mut Transfer| match direction {
                Direction::Download => transfer.device.write(0, transfer.host.0),
                Direction::Readback => transfer.device.read_into(0, transfer.host.0),
            });
            harness.measure(
                &[metric],
                &mut Transfer { direction, random, host: HostSide(host), device: on_device },
                &[copy],
            )?;
        }
    }
    Ok(())
}

/// Lists the sizes in bytes up to `max_bytes`: SHOC's twenty, or every sixth from the largest down.
fn sizes(settings: &Settings, max_bytes: u64) -> Vec<usize> {
    let (largest, step) = match settings.shoc_size {
        Some(_) => (29, 1),
        None if settings.quick => (27, 6),
        None => (29, 6),
    };
    let largest = max_bytes.max(1024).ilog2().min(largest);
    let mut sizes: Vec<_> = (10..=largest).rev().step_by(step).map(|power| 1 << power).collect();
    sizes.reverse();
    sizes
}

/// A slice of host memory that a check can read like a buffer.
pub(crate) struct HostSide<'a, T>(pub &'a mut [T]);

impl<T: Real> Memory<T> for HostSide<'_, T> {
    fn len(&self) -> usize {
        self.0.len()
    }

    fn read(&self, range: Range<usize>) -> rankwise_compute::Result<Cow<'_, [T]>> {
        Ok(self.0[range].into())
    }

    fn write(&mut self, offset: usize, values: &[T]) -> rankwise_compute::Result<()> {
        self.0[offset..][..values.len()].copy_from_slice(values);
        Ok(())
    }

    fn poison(&mut self) -> rankwise_compute::Result<()> {
        self.0.fill(T::from_f64(f64::NAN));
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shoc_sizes_are_its_twenty_from_1_kib_to_512_mib() {
        let sizes =
            sizes(&Settings { shoc_size: "1".parse().ok(), ..Settings::default() }, u64::MAX);
        assert_eq!((sizes.len(), sizes[0], sizes[19]), (20, 1 << 10, 512 << 20));
    }

    #[test]
    fn sizes_shrink_to_the_memory_that_is_free() {
        assert_eq!(sizes(&Settings::default(), u64::MAX), [2 << 10, 128 << 10, 8 << 20, 512 << 20]);
        assert_eq!(sizes(&Settings::default(), 100 << 20), [16 << 10, 1 << 20, 64 << 20]);
    }
}
