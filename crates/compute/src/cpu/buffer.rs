//! Large arrays in host memory.

use std::borrow::Cow;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut, Range};

use memmap2::{Advice, MmapMut};
use rankwise_linux::page_bytes;

use crate::{Cpu, Element, Error, Memory, Result};

/// A page-aligned array whose pages lie next to the threads that work on them.
pub struct HostBuffer<T> {
    pages: MmapMut,
    cpu: Cpu,
    element: PhantomData<T>,
}

impl<T: Element> HostBuffer<T> {
    pub(super) fn new(cpu: &Cpu, len: usize) -> Result<Self> {
        let bytes = len * size_of::<T>();
        let mut pages = MmapMut::map_anon(bytes).map_err(|_| Error::OutOfMemory { bytes })?;
        // Without huge pages, TLB misses hide some of the memory's bandwidth.
        let _ = pages.advise(Advice::HugePage);
        cpu.map_chunks_mut(&mut pages, page_bytes(), |_, part| {
            // The first touch places a page on the NUMA node of the thread.
            for byte in part.iter_mut().step_by(page_bytes()) {
                *byte = 1;
            }
        });
        Ok(Self { pages, cpu: cpu.clone(), element: PhantomData })
    }
}

impl<T: Element> Deref for HostBuffer<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        bytemuck::cast_slice(&self.pages)
    }
}

impl<T: Element> DerefMut for HostBuffer<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        bytemuck::cast_slice_mut(&mut self.pages)
    }
}

impl<T: Element> Memory<T> for HostBuffer<T> {
    fn len(&self) -> usize {
        self.deref().len()
    }

    fn read(&self, range: Range<usize>) -> Result<Cow<'_, [T]>> {
        Ok(self[range].into())
    }

    fn write(&mut self, offset: usize, values: &[T]) -> Result<()> {
        self[offset..][..values.len()].copy_from_slice(values);
        Ok(())
    }

    fn poison(&mut self) -> Result<()> {
        self.cpu.map_chunks_mut(&mut self.pages, page_bytes(), |_, part| part.fill(u8::MAX));
        Ok(())
    }
}
