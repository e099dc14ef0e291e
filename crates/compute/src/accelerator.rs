//! A CUDA or OpenCL device, behind one typed and safe interface.

use std::borrow::Cow;
use std::cell::RefCell;
use std::collections::HashMap;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut, Range};
use std::rc::Rc;
use std::time::Duration;

use rankwise_model::hardware::{DeviceId, DeviceInfo};

use crate::backend::{Allocation, Arg, Backend, Compiled, Function, PinnedAllocation};
use crate::cuda::{Cuda, PeerRoute};
use crate::opencl::OpenCl;
use crate::{Capacity, Cpu, Device, Element, Error, Inventory, Memory, Program, Result, Scalar};

pub struct Accelerator {
    info: DeviceInfo,
    host: Cpu,
    backend: Rc<dyn Backend>,
    /// The backend again if it is CUDA, which NVIDIA's libraries need.
    cuda: Option<Rc<Cuda>>,
    modules: RefCell<HashMap<Program, Module>>,
}

impl Accelerator {
    /// Opens a CUDA or OpenCL device that an [`Inventory`] listed.
    pub fn open(info: DeviceInfo) -> Result<Self> {
        // An index means nothing across processes unless both see the same devices.
        let inventory = Inventory::discover_for(&[info.id]);
        let is_the_same = |found: &DeviceInfo| {
            (&found.name, found.uuid, found.pci) == (&info.name, info.uuid, info.pci)
        };
        if !inventory.get(info.id).is_some_and(is_the_same) {
            return Err(Error::failed(
                "opening the device",
                "its index now names another device, or none",
            ));
        }
        let host = Cpu::open()?;
        let (backend, cuda): (Rc<dyn Backend>, _) = match info.id {
            DeviceId::Cuda(index) => {
                let cuda = Rc::new(Cuda::open(index)?);
                (cuda.clone(), Some(cuda))
            }
            DeviceId::OpenCl(index) => (Rc::new(OpenCl::open(index, &info)?), None),
            DeviceId::Cpu => {
                return Err(Error::Unsupported("the CPU cannot run GPU kernels".to_owned()));
            }
        };
        Ok(Self { info, host, backend, cuda, modules: RefCell::default() })
    }

    pub fn max_group_size(&self) -> u32 {
        self.backend.max_group_size()
    }

    /// Returns whether a started group keeps running while others wait for it. OpenCL does not promise that.
    pub fn guarantees_forward_progress(&self) -> bool {
        self.backend.guarantees_forward_progress()
    }

    /// Waits for all queued work.
    pub fn wait(&self) -> Result<()> {
        self.backend.wait()
    }

    /// Compiles `program`, or returns it as it was compiled before.
    pub fn compile(&self, program: &Program) -> Result<Module> {
        if let Some(module) = self.modules.borrow().get(program) {
            return Ok(module.clone());
        }
        let group_size = program.group_size();
        let max = self.max_group_size();
        if group_size > max {
            let problem = format!(
                "the kernel needs groups of {group_size} threads, but the device allows only {max}"
            );
            return Err(Error::Unsupported(problem));
        }
        let module = Module { compiled: self.backend.compile(program)?.into(), group_size };
        self.modules.borrow_mut().insert(program.clone(), module.clone());
        Ok(module)
    }

    /// Allocates host memory that the device can copy to and from directly.
    pub fn alloc_pinned<T: Element>(&self, len: usize) -> Result<PinnedBuffer<T>> {
        let allocation = self.backend.alloc_pinned(len * size_of::<T>())?;
        // SAFETY: the allocation is that long; zeroing makes it valid to read as any `Pod` type.
        unsafe { allocation.start().write_bytes(0, len * size_of::<T>()) };
        Ok(PinnedBuffer { allocation, len, element: PhantomData })
    }

    /// Returns the device's PCI address if it has one, and else its id.
    pub fn name(&self) -> String {
        self.info.pci.map_or(self.info.id.to_string(), |pci| pci.to_string())
    }

    /// Lets the two GPUs access each other where they can, and returns the route of their copies.
    pub fn enable_peer_access(&self, other: &Self) -> Result<PeerRoute> {
        self.require_cuda()?.enable_peer_access(other.require_cuda()?)
    }

    pub fn disable_peer_access(&self, other: &Self) {
        if let (Some(own), Some(other)) = (self.cuda(), other.cuda()) {
            own.disable_peer_access(other);
        }
    }

    /// Queues a copy from a buffer of this GPU to one of `other`.
    pub fn copy_to_peer<T: Element>(
        &self,
        other: &Self,
        source: &Buffer<T>,
        target: &mut Buffer<T>,
    ) -> Result<()> {
        let bytes = source.len.min(target.len) * size_of::<T>();
        self.require_cuda()?.copy_to_peer(
            other.require_cuda()?,
            source.handle(),
            target.handle(),
            bytes,
        )
    }

    pub(crate) fn cuda(&self) -> Option<&Cuda> {
        self.cuda.as_deref()
    }

    pub(crate) fn require_cuda(&self) -> Result<&Cuda> {
        self.cuda()
            .ok_or_else(|| Error::Unsupported("this operation needs a CUDA device".to_owned()))
    }
}

impl Device for Accelerator {
    type Buffer<T: Element> = Buffer<T>;

    fn info(&self) -> &DeviceInfo {
        &self.info
    }

    fn host(&self) -> &Cpu {
        &self.host
    }

    fn capacity(&self) -> Result<Capacity> {
        self.backend.capacity()
    }

    fn alloc<T: Element>(&self, len: usize) -> Result<Buffer<T>> {
        Ok(Buffer {
            allocation: self.backend.alloc(len * size_of::<T>())?,
            len,
            element: PhantomData,
        })
    }

    /// Copies through pinned memory, a chunk at a time. The first round only warms up.
    fn time_copies(&self, [to, from]: [usize; 2]) -> Result<Option<Duration>> {
        let chunk = to.max(from).clamp(1, 256 << 20);
        let mut on_host = self.alloc_pinned::<u8>(chunk)?;
        let mut on_device = self.alloc(chunk)?;
        let chunks =
            |bytes: usize| (0..bytes).step_by(chunk).map(move |done| chunk.min(bytes - done));
        let mut round = || {
            chunks(to).try_for_each(|len| on_device.write(0, &on_host[..len]))?;
            chunks(from).try_for_each(|len| on_device.read_into(0, &mut on_host[..len]))
        };
        round()?;
        self.time(&mut round).map(Some)
    }

    fn flush(&self) -> Result<()> {
        self.backend.flush()
    }

    fn sleep_while_waiting(&self) {
        self.backend.sleep_while_waiting();
    }

    fn time(&self, work: &mut dyn FnMut() -> Result<()>) -> Result<Duration> {
        self.backend.time(work)
    }
}

/// An array in device memory.
pub struct Buffer<T> {
    allocation: Box<dyn Allocation>,
    len: usize,
    element: PhantomData<T>,
}

impl<T: Element> Buffer<T> {
    /// Copies the elements from `offset` on into `values`.
    pub fn read_into(&self, offset: usize, values: &mut [T]) -> Result<()> {
        assert!(offset + values.len() <= self.len, "read past the end of a buffer");
        self.allocation.download(offset * size_of::<T>(), bytemuck::cast_slice_mut(values))
    }

    /// Returns this buffer as a kernel's argument.
    pub fn arg(&self) -> Arg {
        Arg::of(self.handle())
    }

    /// Returns the device address under CUDA, and the `cl_mem` under OpenCL.
    pub fn handle(&self) -> usize {
        self.allocation.handle()
    }
}

impl<T: Element> Memory<T> for Buffer<T> {
    fn len(&self) -> usize {
        self.len
    }

    fn read(&self, range: Range<usize>) -> Result<Cow<'_, [T]>> {
        let mut values = vec![T::zeroed(); range.len()];
        self.read_into(range.start, &mut values)?;
        Ok(values.into())
    }

    fn write(&mut self, offset: usize, values: &[T]) -> Result<()> {
        assert!(offset + values.len() <= self.len, "write past the end of a buffer");
        self.allocation.upload(offset * size_of::<T>(), bytemuck::cast_slice(values))
    }

    fn poison(&mut self) -> Result<()> {
        self.allocation.set_all_bits(self.len * size_of::<T>())
    }
}

/// An array in page-locked host memory.
pub struct PinnedBuffer<T> {
    allocation: Box<dyn PinnedAllocation>,
    len: usize,
    element: PhantomData<T>,
}

impl<T: Element> Deref for PinnedBuffer<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        // SAFETY: the allocation holds `len` initialised elements, aligned for any type that a
        // kernel can use, and the device touches it only during a blocking copy that borrows it.
        unsafe { std::slice::from_raw_parts(self.allocation.start().cast(), self.len) }
    }
}

impl<T: Element> DerefMut for PinnedBuffer<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: as in `deref`, and `self` is borrowed exclusively.
        unsafe { std::slice::from_raw_parts_mut(self.allocation.start().cast(), self.len) }
    }
}

/// A compiled [`Program`].
#[derive(Clone)]
pub struct Module {
    compiled: Rc<dyn Compiled>,
    group_size: u32,
}

impl Module {
    pub fn kernel(&self, name: &str) -> Result<Kernel> {
        Ok(Kernel { function: self.compiled.function(name)?, module: self.clone() })
    }
}

pub struct Kernel {
    function: Box<dyn Function>,
    /// Keeps the function's code loaded.
    module: Module,
}

impl Kernel {
    /// Queues `groups` groups. Kernels are part of this program and are trusted like the rest of
    /// it: `args` must match the kernel's parameters, and the kernel must stay inside its buffers.
    pub fn launch(&self, groups: usize, args: &[Arg]) -> Result<()> {
        let groups = i32::try_from(groups).map_err(|_| {
            Error::Unsupported(format!("{groups} groups are too many for one launch"))
        })?;
        self.function.launch(groups.cast_unsigned(), self.module.group_size, args)
    }

    /// Queues enough groups for `threads` threads.
    pub fn launch_threads(&self, threads: usize, args: &[Arg]) -> Result<()> {
        self.launch(threads.div_ceil(self.module.group_size as usize), args)
    }
}

impl<T: Scalar> From<T> for Arg {
    fn from(value: T) -> Self {
        Self::of(value)
    }
}
