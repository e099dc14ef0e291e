//! Default sizes: far beyond a device's last-level cache, and within its free memory.

use rankwise_compute::Capacity;
use rankwise_model::hardware::{DeviceId, DeviceInfo, DeviceKind};

use crate::Shape;
use crate::failure::{Failure, Result};

const MIB: u64 = 1 << 20;

/// The memory that a benchmark may use on a device.
#[derive(Debug, Clone, Copy)]
pub(crate) struct MemoryBudget {
    kind: DeviceKind,
    cache_bytes: u64,
    capacity: Capacity,
    quick: bool,
    /// False if the host needs some of the same memory, or if the free amount is only a guess.
    has_own_memory: bool,
}

impl MemoryBudget {
    pub(crate) fn new(device: &DeviceInfo, capacity: Capacity, quick: bool) -> Self {
        // Where the device does not report its cache, assume a large cache of its kind.
        Self {
            kind: device.kind,
            cache_bytes: device.cache_bytes.unwrap_or(64 * MIB),
            capacity,
            quick,
            has_own_memory: matches!(device.id, DeviceId::Cuda(_))
                && device.limits.memory_gb_per_s.is_some(),
        }
    }

    /// The default size of each of `arrays` arrays.
    pub(crate) fn array_bytes(self, arrays: u64) -> usize {
        let wanted = match (self.kind, self.quick) {
            // A GPU needs about a millisecond of work to hide the start and the end of a kernel.
            (DeviceKind::Gpu, false) => {
                (32 * self.cache_bytes).clamp(1024 * MIB, 4096 * MIB).next_power_of_two()
            }
            (DeviceKind::Gpu, true) => (8 * self.cache_bytes).max(256 * MIB).next_power_of_two(),
            // STREAM asks for arrays of four times the cache.
            (DeviceKind::Cpu, false) => (4 * self.cache_bytes).max(256 * MIB),
            (DeviceKind::Cpu, true) => (self.cache_bytes * 9 / 8).max(64 * MIB),
        };
        let bytes = wanted.min(self.max_array_bytes(arrays)).max(MIB);
        (match self.kind {
            DeviceKind::Gpu => 1 << bytes.ilog2(),
            DeviceKind::Cpu => bytes / MIB * MIB,
        }) as usize
    }

    /// The default shape of each of `arrays` square grids of `T`.
    pub(crate) fn square<T>(self, arrays: u64) -> Shape {
        let side = (self.array_bytes(arrays) / size_of::<T>()).isqrt();
        Shape::square(match self.kind {
            DeviceKind::Gpu => 1 << side.ilog2(),
            // An odd multiple, so that the rows of a tile do not compete for the same cache sets.
            DeviceKind::Cpu => ((side / 64 - 1) | 1) * 64,
        })
    }

    /// The most that each of `arrays` arrays should take, leaving a fifth for everything else.
    pub(crate) fn max_array_bytes(self, arrays: u64) -> u64 {
        (self.capacity.free / 5 * 4 / arrays).min(self.capacity.largest_buffer)
    }

    /// Counts the elements of `bytes` each that fill the memory, less what libraries and the system
    /// need.
    pub(crate) fn max_elements(self, bytes: usize) -> usize {
        let percent = if self.has_own_memory { 97 } else { 90 };
        (self.capacity.free / 100 * percent) as usize / bytes
    }

    /// Counts the elements of `bytes` each that fill as much of the memory as one buffer can.
    pub(crate) fn max_buffer_elements(self, bytes: usize) -> usize {
        self.max_elements(bytes).min(self.capacity.largest_buffer as usize / bytes)
    }

    /// Refuses arrays of these sizes before any is allocated: Linux would grant the memory and
    /// then kill the job.
    pub(crate) fn ensure_fits(self, array_bytes: &[usize]) -> Result<()> {
        let Capacity { free, largest_buffer } = self.capacity;
        let total = array_bytes.iter().map(|&bytes| bytes as u64).sum();
        let largest = array_bytes.iter().copied().max().unwrap_or(0) as u64;
        if total > free {
            Err(Failure::DoesNotFit { needed: total, available: free })
        } else if largest > largest_buffer {
            Err(Failure::BufferTooLarge { needed: largest, allowed: largest_buffer })
        } else {
            Ok(())
        }
    }
}

/// Formats a count, as in `2^20` if it is a large power of two.
pub(crate) fn format_count(len: usize) -> String {
    if len.is_power_of_two() && len > 1024 { format!("2^{}", len.ilog2()) } else { len.to_string() }
}

/// Formats a size that is a power of two, as in `64KiB`.
pub(crate) fn format_bytes(bytes: usize) -> String {
    let power = (bytes.ilog2() / 10).min(2) as usize;
    format!("{}{}", bytes >> (10 * power), ["B", "KiB", "MiB"][power])
}

/// Tells whether a loop over `bytes` finds much of its data in the device's cache.
pub(crate) fn stays_in_cache(device: &DeviceInfo, bytes: usize) -> bool {
    device.cache_bytes.is_some_and(|cache| (bytes as u64) < 2 * cache)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn budget(kind: DeviceKind, cache_mib: u64, free_mib: u64, quick: bool) -> MemoryBudget {
        let capacity = Capacity { free: free_mib * MIB, largest_buffer: free_mib * MIB / 4 };
        MemoryBudget { kind, cache_bytes: cache_mib * MIB, capacity, quick, has_own_memory: true }
    }

    #[test]
    fn an_h100_gets_2_to_the_28_doubles_and_grids_of_16384() {
        let h100 = budget(DeviceKind::Gpu, 50, 80_000, false);
        assert_eq!(h100.array_bytes(3) / 8, 1 << 28);
        assert_eq!([h100.square::<f32>(2), h100.square::<f64>(2)], [Shape::square(16384); 2]);
    }

    #[test]
    fn a_refusal_names_what_is_needed_and_what_there_is() {
        let small = budget(DeviceKind::Gpu, 4, 1024, false);
        let refusal = |arrays: &[usize]| small.ensure_fits(arrays).unwrap_err();
        assert_eq!(
            refusal(&[1 << 30; 3]),
            Failure::DoesNotFit { needed: 3 << 30, available: 1 << 30 }
        );
        assert_eq!(
            refusal(&[1 << 29]),
            Failure::BufferTooLarge { needed: 1 << 29, allowed: 1 << 28 }
        );
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]
        #[test]
        fn default_sizes_fit_and_leave_the_cache_where_memory_allows(
            gpu: bool, quick: bool, cache_mib in 1..1200u64, free_mib in 8..400_000u64,
        ) {
            let budget = budget(if gpu { DeviceKind::Gpu } else { DeviceKind::Cpu }, cache_mib, free_mib, quick);
            let grid_bytes = budget.square::<f32>(2).cells() * 4;
            prop_assert_eq!(budget.ensure_fits(&[budget.array_bytes(3); 3]), Ok(()));
            prop_assert_eq!(budget.ensure_fits(&[grid_bytes; 2]), Ok(()));
            if free_mib > 64 * cache_mib + 1024 {
                prop_assert!(grid_bytes as u64 >= budget.cache_bytes, "two grids are twice the cache");
            }
        }
    }
}
