//! What CUDA and OpenCL each provide, in untyped bytes. [`crate::Accelerator`] adds the types.
//!
//! Each backend has one in-order queue. Kernels are queued; copies wait for the queue and block.

use std::ffi::c_void;
use std::time::Duration;

use rankwise_model::hardware::DeviceInfo;

use crate::{Capacity, Error, Program, Result};

/// A device as CUDA, OpenCL or the kernel lists it.
#[derive(Debug, Clone)]
pub(crate) struct Listed {
    pub info: DeviceInfo,
    /// The reason why no kernels can be compiled for the device, if there is one.
    pub compiler_error: Option<Error>,
}

pub(crate) trait Backend {
    fn capacity(&self) -> Result<Capacity>;
    fn alloc(&self, bytes: usize) -> Result<Box<dyn Allocation>>;
    fn alloc_pinned(&self, bytes: usize) -> Result<Box<dyn PinnedAllocation>>;
    fn max_group_size(&self) -> u32;
    fn guarantees_forward_progress(&self) -> bool;
    fn compile(&self, program: &Program) -> Result<Box<dyn Compiled>>;
    /// Starts what is queued, without waiting for it.
    fn flush(&self) -> Result<()>;
    fn wait(&self) -> Result<()>;
    fn sleep_while_waiting(&self) {}
    fn time(&self, work: &mut dyn FnMut() -> Result<()>) -> Result<Duration>;
}

/// Device memory. The caller keeps offsets and lengths inside it.
pub(crate) trait Allocation {
    /// Returns what a kernel takes for this buffer: a `CUdeviceptr` or a `cl_mem`.
    fn handle(&self) -> usize;
    fn upload(&mut self, offset: usize, bytes: &[u8]) -> Result<()>;
    fn download(&self, offset: usize, bytes: &mut [u8]) -> Result<()>;
    fn set_all_bits(&mut self, bytes: usize) -> Result<()>;
}

/// Page-locked host memory, mapped until it is dropped.
pub(crate) trait PinnedAllocation {
    fn start(&self) -> *mut u8;
}

pub(crate) trait Compiled {
    fn function(&self, name: &str) -> Result<Box<dyn Function>>;
}

pub(crate) trait Function {
    fn launch(&self, groups: u32, group_size: u32, args: &[Arg]) -> Result<()>;
}

/// A kernel's argument, as the bytes that both interfaces want a pointer to.
#[derive(Debug, Clone, Copy)]
pub struct Arg {
    storage: u64,
    size: usize,
}

impl Arg {
    pub(crate) fn of<T: bytemuck::Pod>(value: T) -> Self {
        let mut arg = Self { storage: 0, size: size_of::<T>() };
        bytemuck::bytes_of_mut(&mut arg.storage)[..arg.size]
            .copy_from_slice(bytemuck::bytes_of(&value));
        arg
    }

    pub(crate) fn pointer(&self) -> *const c_void {
        (&raw const self.storage).cast()
    }

    pub(crate) fn size(&self) -> usize {
        self.size
    }
}
