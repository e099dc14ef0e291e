//! A pool with one pinned thread on each physical core that this process may use.

use std::sync::{Arc, Mutex};

use rankwise_model::hardware::{DeviceId, DeviceInfo, DeviceKind, Limits, MemoryKind};
use rayon::{ThreadPool, ThreadPoolBuilder};

use super::cores::Cores;
use super::memory;
use crate::{Error, Result};

#[derive(Clone)]
pub struct Cpu {
    pub(super) info: DeviceInfo,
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

    /// Calls `work(start, chunk)` on every thread, with an equal chunk of `values` in whole
    /// `granule`s, and returns the results in order.
    ///
    /// A thread always gets the same chunk of an array. It has touched that chunk first, so the chunk
    /// lies in the thread's own NUMA node.
    pub fn map_chunks_mut<T: Send, R: Send>(
        &self,
        values: &mut [T],
        granule: usize,
        work: impl Fn(usize, &mut [T]) -> R + Sync,
    ) -> Vec<R> {
        let len = self.chunk_len(values.len(), granule);
        let chunks: Vec<_> = values.chunks_mut(len).map(Mutex::new).collect();
        self.on_each_thread(&|thread| {
            let mut chunk = chunks.get(thread)?.lock().expect("each chunk has one thread");
            Some(work(thread * len, &mut chunk))
        })
    }

    /// Works like [`Self::map_chunks_mut`], on an array that is only read.
    pub fn map_chunks<T: Sync, R: Send>(
        &self,
        values: &[T],
        granule: usize,
        work: impl Fn(usize, &[T]) -> R + Sync,
    ) -> Vec<R> {
        let len = self.chunk_len(values.len(), granule);
        self.on_each_thread(&|thread| {
            values.chunks(len).nth(thread).map(|chunk| work(thread * len, chunk))
        })
    }

    /// Calls `work` on every thread. With one core the caller does it, which saves two context switches.
    ///
    /// `work` is `dyn` so that rayon's broadcast is not compiled anew for each caller.
    fn on_each_thread<R: Send>(&self, work: &(dyn Fn(usize) -> Option<R> + Sync)) -> Vec<R> {
        let results = if self.threads() == 1 {
            vec![work(0)]
        } else {
            self.threads.broadcast(|thread| work(thread.index()))
        };
        results.into_iter().flatten().collect()
    }

    fn chunk_len(&self, len: usize, granule: usize) -> usize {
        len.div_ceil(self.threads()).next_multiple_of(granule).max(granule)
    }
}

pub(crate) fn describe() -> Result<DeviceInfo> {
    describe_cores(&Cores::allowed()?)
}

fn describe_cores(cores: &Cores) -> Result<DeviceInfo> {
    Ok(DeviceInfo {
        id: DeviceId::Cpu,
        kind: DeviceKind::Cpu,
        name: rankwise_linux::cpu_model(),
        uuid: None,
        pci: None,
        partition: None,
        driver: None,
        compute_units: cores.threads() as u32,
        memory_bytes: memory::total_memory()?,
        memory_kind: MemoryKind::Host,
        cache_bytes: cores.cache_bytes,
        has_f64: true,
        // An ordinary user can read neither a CPU's memory channels nor its FMA units.
        limits: Limits::default(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn chunks_cover_an_array_once_in_whole_granules() {
        let cpu = Cpu::open().unwrap();
        for len in [0, 1, 7, 8, 1001] {
            let mut values = vec![0; len];
            let starts = cpu.map_chunks_mut(&mut values, 7, |start, chunk| {
                for (value, index) in chunk.iter_mut().zip(start..) {
                    *value += index;
                }
                start
            });
            assert!(values.iter().copied().eq(0..len));
            assert!(starts.iter().all(|start| start % 7 == 0));
            assert_eq!(cpu.map_chunks(&values, 7, |_, chunk| chunk.to_vec()).concat(), values);
        }
    }
}
