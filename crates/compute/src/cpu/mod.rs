//! The host's cores as a device: one thread on each physical core that this process may use.

mod buffer;
mod cores;
mod simd;

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

pub use buffer::HostBuffer;
use cores::Cores;
use rankwise_model::hardware::{DeviceId, DeviceInfo, DeviceKind, Limits};
use rayon::{ThreadPool, ThreadPoolBuilder};
pub use simd::{stream_out, vectorized};
use sysinfo::{CpuRefreshKind, ProcessRefreshKind, ProcessesToUpdate, System};

use crate::{Capacity, Device, Element, Error, Result};

#[derive(Clone)]
pub struct Cpu {
    info: DeviceInfo,
    threads: Arc<ThreadPool>,
}

impl Cpu {
    pub fn open() -> Result<Self> {
        let cores = Cores::allowed()?;
        let info = describe_cores(&cores)?;
        let threads = ThreadPoolBuilder::new()
            .num_threads(cores.threads())
            .start_handler(move |thread| cores.pin(thread))
            .build()
            .map_err(|error| Error::failed("starting threads", error))?;
        Ok(Self { info, threads: Arc::new(threads) })
    }

    pub fn threads(&self) -> usize {
        self.threads.current_num_threads()
    }

    /// Calls `work(start, part)` on every thread, with an even share of `values` in whole
    /// `granule`s, and returns the answers in order.
    ///
    /// A thread always gets the same share of an array, which is the share that it touched first,
    /// so that share is in its own NUMA node's memory.
    pub fn map_chunks_mut<T: Send, R: Send>(
        &self,
        values: &mut [T],
        granule: usize,
        work: impl Fn(usize, &mut [T]) -> R + Sync,
    ) -> Vec<R> {
        let len = self.share_len(values.len(), granule);
        let parts: Vec<_> = values.chunks_mut(len).map(Mutex::new).collect();
        self.on_each_thread(|thread| {
            let mut part = parts.get(thread)?.lock().expect("each part has one taker");
            Some(work(thread * len, &mut part))
        })
    }

    /// [`Self::map_chunks_mut`] for reading.
    pub fn map_chunks<T: Sync, R: Send>(
        &self,
        values: &[T],
        granule: usize,
        work: impl Fn(usize, &[T]) -> R + Sync,
    ) -> Vec<R> {
        let len = self.share_len(values.len(), granule);
        self.on_each_thread(|thread| {
            values.chunks(len).nth(thread).map(|part| work(thread * len, part))
        })
    }

    /// For a library that shares out its own work through rayon.
    pub fn install<R: Send>(&self, work: impl FnOnce() -> R + Send) -> R {
        self.threads.install(work)
    }

    /// A rank with one core does the work itself, and saves two switches of thread.
    fn on_each_thread<R: Send>(&self, work: impl Fn(usize) -> Option<R> + Sync) -> Vec<R> {
        let answers = if self.threads() == 1 {
            vec![work(0)]
        } else {
            self.threads.broadcast(|thread| work(thread.index()))
        };
        answers.into_iter().flatten().collect()
    }

    fn share_len(&self, len: usize, granule: usize) -> usize {
        len.div_ceil(self.threads()).next_multiple_of(granule).max(granule)
    }
}

impl Device for Cpu {
    type Buffer<T: Element> = HostBuffer<T>;

    fn info(&self) -> &DeviceInfo {
        &self.info
    }

    fn host(&self) -> &Cpu {
        self
    }

    fn capacity(&self) -> Result<Capacity> {
        let free = available_memory()?;
        Ok(Capacity { free, largest_buffer: free })
    }

    fn alloc<T: Element>(&self, len: usize) -> Result<HostBuffer<T>> {
        HostBuffer::new(self, len)
    }

    fn time(&self, work: &mut dyn FnMut() -> Result<()>) -> Result<Duration> {
        let start = Instant::now();
        work()?;
        Ok(start.elapsed())
    }
}

pub(crate) fn describe() -> Result<DeviceInfo> {
    describe_cores(&Cores::allowed()?)
}

fn describe_cores(cores: &Cores) -> Result<DeviceInfo> {
    let mut system = system()?;
    system.refresh_cpu_list(CpuRefreshKind::nothing());
    let brand =
        system.cpus().first().map(|cpu| cpu.brand().trim()).filter(|brand| !brand.is_empty());
    Ok(DeviceInfo {
        id: DeviceId::Cpu,
        kind: DeviceKind::Cpu,
        name: brand.unwrap_or(std::env::consts::ARCH).to_owned(),
        uuid: None,
        pci: None,
        driver: None,
        compute_units: cores.threads() as u32,
        memory_bytes: system.total_memory(),
        cache_bytes: cores.cache_bytes,
        has_f64: true,
        // A CPU tells neither its memory channels nor its FMA units to an ordinary user.
        limits: Limits::default(),
    })
}

/// What this process can allocate without swapping, or being killed for passing its job's limit.
pub fn available_memory() -> Result<u64> {
    let mut system = system()?;
    let job = sysinfo::get_current_pid().ok().and_then(|me| {
        system.refresh_processes_specifics(
            ProcessesToUpdate::Some(&[me]),
            false,
            ProcessRefreshKind::nothing(),
        );
        system.process(me)?.cgroup_limits()
    });
    // The cgroup's own "free" counts cached files as used, though they give way.
    let left_to_job = job.map_or(u64::MAX, |job| job.total_memory.saturating_sub(job.rss));
    Ok(system.available_memory().min(left_to_job))
}

fn system() -> Result<System> {
    let mut system = System::new().map_err(|error| Error::failed("reading /proc", error))?;
    system.refresh_memory();
    Ok(system)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shares_cover_an_array_once_in_whole_granules() {
        let cpu = Cpu::open().unwrap();
        for len in [0, 1, 7, 8, 1001] {
            let mut values = vec![0; len];
            let starts = cpu.map_chunks_mut(&mut values, 7, |start, part| {
                part.iter_mut().zip(start..).for_each(|(value, index)| *value += index);
                start
            });
            assert!(values.iter().copied().eq(0..len));
            assert!(starts.iter().all(|start| start % 7 == 0));
            assert_eq!(cpu.map_chunks(&values, 7, |_, part| part.to_vec()).concat(), values);
        }
    }
}
