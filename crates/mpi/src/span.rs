//! Memory that a message is read from or written to. It may be a GPU's.

use std::marker::PhantomData;

use bytemuck::Pod;

#[derive(Clone, Copy)]
pub struct Span<'a> {
    pub(crate) start: *const u8,
    pub(crate) bytes: usize,
    memory: PhantomData<&'a [u8]>,
}

pub struct SpanMut<'a> {
    pub(crate) start: *mut u8,
    pub(crate) bytes: usize,
    memory: PhantomData<&'a mut [u8]>,
}

impl<'a> Span<'a> {
    pub fn of<T: Pod>(values: &'a [T]) -> Self {
        Self { start: values.as_ptr().cast(), bytes: size_of_val(values), memory: PhantomData }
    }

    /// # Safety
    /// The range must be allocated while the span lives, and the MPI must be GPU-aware.
    pub unsafe fn on_gpu(address: usize, bytes: usize) -> Self {
        Self { start: address as *const u8, bytes, memory: PhantomData }
    }
}

impl<'a> SpanMut<'a> {
    pub fn of<T: Pod>(values: &'a mut [T]) -> Self {
        Self { start: values.as_mut_ptr().cast(), bytes: size_of_val(values), memory: PhantomData }
    }

    /// # Safety
    /// As for [`Span::on_gpu`], and nothing else may use the range.
    pub unsafe fn on_gpu(address: usize, bytes: usize) -> Self {
        Self { start: address as *mut u8, bytes, memory: PhantomData }
    }
}
