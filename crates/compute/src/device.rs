//! What code can do with any device, without knowing which kind it is.

use std::borrow::Cow;
use std::ops::Range;
use std::time::Duration;

use bytemuck::Pod;
use rankwise_model::hardware::DeviceInfo;

use crate::{Cpu, Result};

/// Plain data that a buffer can hold.
pub trait Element: Pod + Send + Sync {}

impl<T: Pod + Send + Sync> Element for T {}

/// An array, wherever it lives. A range outside it is a bug and panics.
pub trait Memory<T: Element> {
    fn len(&self) -> usize;

    fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Returns the elements once all queued work has finished. They are copied unless they are on the host.
    fn read(&self, range: Range<usize>) -> Result<Cow<'_, [T]>>;

    fn write(&mut self, offset: usize, values: &[T]) -> Result<()>;

    /// Sets every bit, which is a NaN in each floating-point format.
    fn poison(&mut self) -> Result<()>;
}

/// The bytes that a device can allocate now.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Capacity {
    pub free: u64,
    pub largest_buffer: u64,
}

pub trait Device {
    type Buffer<T: Element>: Memory<T>;

    fn info(&self) -> &DeviceInfo;

    /// Returns the cores that drive this device.
    fn host(&self) -> &Cpu;

    fn capacity(&self) -> Result<Capacity>;

    /// Allocates a buffer of `len` elements, at least one, with unspecified contents.
    fn alloc<T: Element>(&self, len: usize) -> Result<Self::Buffer<T>>;

    fn upload<T: Element>(&self, values: &[T]) -> Result<Self::Buffer<T>> {
        let mut buffer = self.alloc(values.len())?;
        buffer.write(0, values).map(|()| buffer)
    }

    /// Times copies of so many bytes to the device and from it. A device without a bus returns `None`.
    fn time_copies(&self, _to_and_from: [usize; 2]) -> Result<Option<Duration>> {
        Ok(None)
    }

    /// Starts the queued work, without waiting for it.
    fn flush(&self) -> Result<()> {
        Ok(())
    }

    /// Makes [`Device::time`] sleep until the work is done, where it would spin. That frees a core,
    /// and delays what is queued next.
    fn sleep_while_waiting(&self) {}

    /// Times all that `work` queues, by the device's own clock.
    fn time(&self, work: &mut dyn FnMut() -> Result<()>) -> Result<Duration>;
}
