//! The host's cores as a device.

mod buffer;
mod cores;
mod memory;
mod pool;
mod simd;

use std::time::{Duration, Instant};

pub use buffer::HostBuffer;
pub use memory::available_memory;
pub use pool::Cpu;
pub(crate) use pool::describe;
use rankwise_model::hardware::DeviceInfo;
pub use simd::{stream_out, vectorized};

use crate::{Capacity, Device, Element, Result};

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
