//! Memory, kernels and timing on one OpenCL device.

use std::cell::{Cell, RefCell};
use std::ffi::c_void;
use std::ptr::{null, null_mut};
use std::rc::Rc;
use std::thread;
use std::time::Duration;

use opencl3::command_queue::{CL_QUEUE_PROFILING_ENABLE, CommandQueue};
use opencl3::context::Context;
use opencl3::device::Device;
use opencl3::error_codes::{
    CL_INVALID_BUFFER_SIZE, CL_MEM_OBJECT_ALLOCATION_FAILURE, CL_OUT_OF_HOST_MEMORY, ClError,
};
use opencl3::event::{CL_COMPLETE, Event};
use opencl3::kernel::{Kernel, set_kernel_arg};
use opencl3::memory::{
    Buffer, CL_MAP_READ, CL_MAP_WRITE, CL_MEM_ALLOC_HOST_PTR, CL_MEM_READ_WRITE, ClMem,
};
use opencl3::program::Program;
use opencl3::types::{CL_BLOCKING, cl_mem_flags};
use rankwise_model::hardware::{DeviceInfo, DeviceKind};

use super::listing;
use crate::backend::{Allocation, Arg, Backend, Compiled, Function, PinnedAllocation};
use crate::error::During;
use crate::{Capacity, Error, Result, cpu, cuda};

pub(crate) struct OpenCl {
    queue: Rc<Queue>,
    capacity: Capacity,
    max_group_size: u32,
    is_nvidia: bool,
    sleeps_while_waiting: Cell<bool>,
}

/// The command queue, which every object on the device keeps alive.
struct Queue {
    /// The first and the latest command since the clock was started.
    span: RefCell<(Option<Event>, Option<Event>)>,
    commands: CommandQueue,
    context: Context,
}

impl Queue {
    fn record(&self, command: Result<Event, ClError>, action: &'static str) -> Result<()> {
        let (first, latest) = &mut *self.span.borrow_mut();
        let slot = if first.is_none() { first } else { latest };
        *slot = Some(command.during(action)?);
        Ok(())
    }

    /// Polls the latest command until it has ended. If it has failed, the next wait says so.
    fn sleep_until_done(&self) {
        let (first, latest) = &*self.span.borrow();
        let Some(command) = latest.as_ref().or(first.as_ref()) else { return };
        while command.command_execution_status().is_ok_and(|status| status.0 > CL_COMPLETE) {
            thread::sleep(Duration::from_millis(1));
        }
    }

    fn buffer(&self, flags: cl_mem_flags, bytes: usize) -> Result<Buffer<u8>> {
        // SAFETY: no host pointer is given.
        allocated(bytes, unsafe { Buffer::create(&self.context, flags, bytes, null_mut()) })
    }
}

impl OpenCl {
    pub(crate) fn open(index: u32, info: &DeviceInfo) -> Result<Self> {
        let action = "opening the device";
        let device = *listing::devices()?
            .get(index as usize)
            .ok_or_else(|| Error::failed(action, "OpenCL no longer lists it"))?;
        let free =
            free_memory(device, info).map_or(info.memory_bytes, |free| free.min(info.memory_bytes));
        let context = Context::from_device(&device).during(action)?;
        let commands =
            CommandQueue::create_default(&context, CL_QUEUE_PROFILING_ENABLE).during(action)?;
        Ok(Self {
            queue: Rc::new(Queue { span: RefCell::default(), commands, context }),
            capacity: Capacity {
                free,
                largest_buffer: device.max_mem_alloc_size().during(action)?,
            },
            max_group_size: device.max_work_group_size().during(action)? as u32,
            is_nvidia: listing::has_extension(device, "cl_nv_compiler_options"),
            sleeps_while_waiting: Cell::new(false),
        })
    }
}

/// Returns the device's free memory by other means, since OpenCL has no query for it.
fn free_memory(device: Device, info: &DeviceInfo) -> Option<u64> {
    if info.kind == DeviceKind::Cpu {
        cpu::available_memory().ok()
    } else if listing::has_extension(device, "cl_amd_device_attribute_query") {
        device.global_free_memory_amd().ok().map(|kibibytes| kibibytes as u64 * 1024)
    } else {
        cuda::free_memory_of(info)
    }
}

impl Backend for OpenCl {
    fn capacity(&self) -> Result<Capacity> {
        Ok(self.capacity)
    }

    fn alloc(&self, bytes: usize) -> Result<Box<dyn Allocation>> {
        let buffer = self.queue.buffer(CL_MEM_READ_WRITE, bytes)?;
        let mut memory = DeviceMemory { buffer, queue: self.queue.clone() };
        // Drivers allocate on first use, and a shortage should show here, not inside a kernel.
        allocated(bytes, memory.fill(bytes).and_then(|filled| filled.wait()))?;
        Ok(Box::new(memory))
    }

    /// Vendors pin a buffer that is allocated on the host and then mapped.
    fn alloc_pinned(&self, bytes: usize) -> Result<Box<dyn PinnedAllocation>> {
        let buffer = self.queue.buffer(CL_MEM_READ_WRITE | CL_MEM_ALLOC_HOST_PTR, bytes)?;
        let mut start = null_mut();
        let access = CL_MAP_READ | CL_MAP_WRITE;
        // SAFETY: the range is the whole buffer, and the call blocks until it is mapped.
        let mapped = unsafe {
            self.queue.commands.enqueue_map_buffer(
                &buffer,
                CL_BLOCKING,
                access,
                0,
                bytes,
                &mut start,
                &[],
            )
        };
        allocated(bytes, mapped)?;
        Ok(Box::new(PinnedMemory { start, buffer, queue: self.queue.clone() }))
    }

    fn max_group_size(&self) -> u32 {
        self.max_group_size
    }

    fn guarantees_forward_progress(&self) -> bool {
        self.is_nvidia
    }

    fn compile(&self, program: &crate::Program) -> Result<Box<dyn Compiled>> {
        // Without -w, some compilers print their count of warnings on stderr.
        let mut options = "-cl-std=CL1.2 -w".to_owned();
        if self.is_nvidia {
            options += " -D ON_NVIDIA";
            if let Some(max) = program.max_registers() {
                options += &format!(" -cl-nv-maxrregcount={max}");
            }
        }
        let source = program.source();
        let build =
            || Program::create_and_build_from_source(&self.queue.context, &source, &options);
        // PoCL can fail to build a valid kernel while another rank writes that kernel into PoCL's
        // cache, so a failed build is tried once more.
        let program =
            build().or_else(|_| build()).map_err(|log| Error::failed("compiling a kernel", log))?;
        Ok(Box::new(Module { program, queue: self.queue.clone() }))
    }

    fn flush(&self) -> Result<()> {
        self.queue.commands.flush().during("running on the device")
    }

    fn wait(&self) -> Result<()> {
        self.queue.commands.finish().during("running on the device")
    }

    /// Only NVIDIA's driver spins in `clFinish`.
    fn sleep_while_waiting(&self) {
        self.sleeps_while_waiting.set(self.is_nvidia);
    }

    fn time(&self, work: &mut dyn FnMut() -> Result<()>) -> Result<Duration> {
        let action = "reading the device's clock";
        self.queue.span.take();
        work()?;
        if self.sleeps_while_waiting.get() {
            self.flush()?;
            self.queue.sleep_until_done();
        }
        self.wait()?;
        let (Some(first), latest) = self.queue.span.take() else { return Ok(Duration::ZERO) };
        let start = first.profiling_command_start().during(action)?;
        let end = latest.as_ref().unwrap_or(&first).profiling_command_end().during(action)?;
        Ok(Duration::from_nanos(end.saturating_sub(start)))
    }
}

fn allocated<T>(bytes: usize, outcome: Result<T, ClError>) -> Result<T> {
    match outcome {
        Err(ClError(
            CL_MEM_OBJECT_ALLOCATION_FAILURE | CL_OUT_OF_HOST_MEMORY | CL_INVALID_BUFFER_SIZE,
        )) => Err(Error::OutOfMemory { bytes }),
        other => other.during("allocating memory"),
    }
}

struct DeviceMemory {
    buffer: Buffer<u8>,
    queue: Rc<Queue>,
}

impl DeviceMemory {
    fn fill(&mut self, bytes: usize) -> Result<Event, ClError> {
        // The widest pattern that divides the length, since some drivers write one at a time.
        let pattern = &[u8::MAX; 16][..1 << bytes.trailing_zeros().min(4)];
        // SAFETY: the range is inside the buffer, and the pattern is copied before the call returns.
        unsafe { self.queue.commands.enqueue_fill_buffer(&mut self.buffer, pattern, 0, bytes, &[]) }
    }
}

impl Allocation for DeviceMemory {
    fn handle(&self) -> usize {
        self.buffer.get() as usize
    }

    fn upload(&mut self, offset: usize, bytes: &[u8]) -> Result<()> {
        // SAFETY: the call returns once it has read `bytes`.
        let copy = unsafe {
            self.queue.commands.enqueue_write_buffer(
                &mut self.buffer,
                CL_BLOCKING,
                offset,
                bytes,
                &[],
            )
        };
        self.queue.record(copy, "copying to the device")
    }

    fn download(&self, offset: usize, bytes: &mut [u8]) -> Result<()> {
        // SAFETY: the call returns once it has filled `bytes`.
        let copy = unsafe {
            self.queue.commands.enqueue_read_buffer(&self.buffer, CL_BLOCKING, offset, bytes, &[])
        };
        self.queue.record(copy, "copying from the device")
    }

    fn set_all_bits(&mut self, bytes: usize) -> Result<()> {
        let filled = self.fill(bytes);
        self.queue.record(filled, "filling device memory")
    }
}

struct PinnedMemory {
    start: *mut c_void,
    buffer: Buffer<u8>,
    queue: Rc<Queue>,
}

impl PinnedAllocation for PinnedMemory {
    fn start(&self) -> *mut u8 {
        self.start.cast()
    }
}

impl Drop for PinnedMemory {
    fn drop(&mut self) {
        // SAFETY: `start` is this buffer's mapping, and nothing borrows it any longer.
        let unmapped = unsafe {
            self.queue.commands.enqueue_unmap_mem_object(self.buffer.get(), self.start, &[])
        };
        let _ = unmapped.and_then(|event| event.wait());
    }
}

struct Module {
    program: Program,
    queue: Rc<Queue>,
}

impl Compiled for Module {
    fn function(&self, name: &str) -> Result<Box<dyn Function>> {
        let kernel = Kernel::create(&self.program, name).during("finding a kernel")?;
        Ok(Box::new(KernelFunction { kernel, queue: self.queue.clone() }))
    }
}

struct KernelFunction {
    kernel: Kernel,
    queue: Rc<Queue>,
}

impl Function for KernelFunction {
    fn launch(&self, groups: u32, group_size: u32, args: &[Arg]) -> Result<()> {
        let action = "launching a kernel";
        for (position, arg) in (0..).zip(args) {
            // SAFETY: the pointer is to that many bytes, which the call copies.
            unsafe { set_kernel_arg(self.kernel.get(), position, arg.size(), arg.pointer()) }
                .map_err(ClError)
                .during(action)?;
        }
        let local = group_size as usize;
        let global = groups as usize * local;
        // SAFETY: both sizes have the one dimension that is stated; see `Kernel::launch` for the rest.
        let launched = unsafe {
            self.queue.commands.enqueue_nd_range_kernel(
                self.kernel.get(),
                1,
                null(),
                &raw const global,
                &raw const local,
                &[],
            )
        };
        self.queue.record(launched, action)
    }
}
