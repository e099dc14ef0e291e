//! Memory, kernels and timing on one GPU. All work goes to its default stream.

use std::cell::Cell;
use std::ffi::{CString, c_void};
use std::ptr::null_mut;
use std::sync::Arc;
use std::time::Duration;

use cudarc::driver::sys::{self, CUresult};
use cudarc::driver::{CudaContext, CudaEvent, DriverError, result};
use rankwise_model::hardware::{DeviceId, DeviceInfo};

use super::nvrtc::Target;
use super::{Architecture, PeerRoute, Version, listing};
use crate::backend::{Allocation, Arg, Backend, Compiled, Function, PinnedAllocation};
use crate::error::During;
use crate::{Capacity, Error, Program, Result};

pub(crate) struct Cuda {
    context: Context,
    pub(super) architecture: Architecture,
    driver: Version,
    max_group_size: u32,
    event_flags: Cell<sys::CUevent_flags>,
}

/// The CUDA context, which every object in it keeps alive.
#[derive(Clone)]
struct Context(Arc<CudaContext>);

impl Context {
    /// Makes a driver call with this GPU as the thread's current one.
    fn call<T>(&self, call: impl FnOnce() -> Result<T, DriverError>) -> Result<T, DriverError> {
        self.0.bind_to_thread()?;
        call()
    }
}

impl Cuda {
    pub(crate) fn open(index: u32) -> Result<Self> {
        let driver = listing::start_driver()?
            .ok_or_else(|| Error::failed("opening the GPU", "CUDA lists no GPU"))?;
        let context = CudaContext::new(index as usize).during("opening the GPU")?;
        let device = context.cu_device();
        Ok(Self {
            architecture: listing::architecture(device)?,
            max_group_size: listing::attribute(
                device,
                sys::CUdevice_attribute::CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK,
            )?,
            context: Context(context),
            driver,
            event_flags: Cell::new(sys::CUevent_flags::CU_EVENT_DEFAULT),
        })
    }

    /// Makes this the current GPU, which is the one that NVIDIA's libraries use.
    pub(super) fn make_current(&self) -> Result<()> {
        self.context.call(|| Ok(())).during("selecting the GPU")
    }

    /// Lets the two GPUs access each other where they can, and returns the route of their copies.
    pub(crate) fn enable_peer_access(&self, other: &Self) -> Result<PeerRoute> {
        let (own_device, other_device) = (self.context.0.cu_device(), other.context.0.cu_device());
        if own_device == other_device {
            return Ok(PeerRoute::SameGpu);
        }
        if !(self.map_memory_of(other)? && other.map_memory_of(self)?) {
            return Ok(PeerRoute::Host);
        }
        Ok(PeerRoute::direct(self.architecture, has_native_atomics(own_device, other_device)?))
    }

    /// Enables peer access in one direction, and returns whether the GPUs support it.
    fn map_memory_of(&self, other: &Self) -> Result<bool> {
        // SAFETY: both contexts are live.
        let enable = || unsafe { sys::cuCtxEnablePeerAccess(other.context.0.cu_ctx(), 0) }.result();
        match self.context.call(enable) {
            Ok(()) | Err(DriverError(CUresult::CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED)) => Ok(true),
            Err(DriverError(
                CUresult::CUDA_ERROR_PEER_ACCESS_UNSUPPORTED | CUresult::CUDA_ERROR_INVALID_DEVICE,
            )) => Ok(false),
            Err(error) => Err(error).during("enabling peer access to another GPU"),
        }
    }

    pub(crate) fn disable_peer_access(&self, other: &Self) {
        type Disable = unsafe extern "C" fn(sys::CUcontext) -> CUresult;
        // If the library lacks the call, peer access stays enabled.
        // SAFETY: that is the symbol's signature.
        let Ok(call) = (unsafe { sys::culib().get::<Disable>("cuCtxDisablePeerAccess") }) else {
            return;
        };
        for (own, other) in [(self, other), (other, self)] {
            // SAFETY: both contexts are live.
            let disable = || unsafe { call(other.context.0.cu_ctx()) }.result();
            // This fails where access was never enabled, which does no harm.
            let _ = own.context.call(disable);
        }
    }

    /// Returns the number by which NVIDIA's libraries know this GPU.
    pub(super) fn ordinal(&self) -> usize {
        self.context.0.ordinal()
    }

    /// Queues a copy behind the work of both GPUs. The caller keeps the ranges inside their buffers.
    pub(crate) fn copy_to_peer(
        &self,
        other: &Self,
        source: usize,
        target: usize,
        bytes: usize,
    ) -> Result<()> {
        let (own, other) = (self.context.0.cu_ctx(), other.context.0.cu_ctx());
        let copy = || {
            // SAFETY: each address is of an allocation in its context, which is freed only when idle.
            unsafe { sys::cuMemcpyPeer(target as u64, other, source as u64, own, bytes) }.result()
        };
        self.context.call(copy).during("copying to another GPU")
    }

    fn record_event(&self) -> Result<CudaEvent, DriverError> {
        let event = self.context.0.new_event(Some(self.event_flags.get()))?;
        event.record(&self.context.0.default_stream())?;
        Ok(event)
    }
}

/// Returns the free memory of a GPU that another interface is about to open, if CUDA knows that GPU.
pub(crate) fn free_memory_of(gpu: &DeviceInfo) -> Option<u64> {
    let twin =
        listing::list().ok()?.into_iter().flatten().find(|twin| twin.info.is_same_gpu(gpu))?;
    let DeviceId::Cuda(index) = twin.info.id else { return None };
    Some(Cuda::open(index).ok()?.capacity().ok()?.free)
}

impl Backend for Cuda {
    fn capacity(&self) -> Result<Capacity> {
        let (free, _) = self.context.call(result::mem_get_info).during("querying free memory")?;
        Ok(Capacity { free: free as u64, largest_buffer: free as u64 })
    }

    fn alloc(&self, bytes: usize) -> Result<Box<dyn Allocation>> {
        // SAFETY: uninitialised device memory reaches the host only as plain bytes.
        let address =
            allocated(bytes, self.context.call(|| unsafe { result::malloc_sync(bytes) }))?;
        Ok(Box::new(DeviceMemory { context: self.context.clone(), address }))
    }

    fn alloc_pinned(&self, bytes: usize) -> Result<Box<dyn PinnedAllocation>> {
        // SAFETY: the caller initialises the memory before reading it.
        let start =
            allocated(bytes, self.context.call(|| unsafe { result::malloc_host(bytes, 0) }))?;
        Ok(Box::new(PinnedMemory { context: self.context.clone(), start }))
    }

    fn max_group_size(&self) -> u32 {
        self.max_group_size
    }

    fn guarantees_forward_progress(&self) -> bool {
        true
    }

    fn compile(&self, program: &Program) -> Result<Box<dyn Compiled>> {
        let image = Target::choose(self.architecture, self.driver)?.compile(&program.source())?;
        // SAFETY: the image is a whole cubin, or PTX with its final NUL, straight from NVRTC.
        let module =
            self.context.call(|| unsafe { result::module::load_data(image.as_ptr().cast()) });
        Ok(Box::new(Module {
            context: self.context.clone(),
            module: module.during("loading a kernel")?,
        }))
    }

    /// CUDA starts queued work without a flush.
    fn flush(&self) -> Result<()> {
        Ok(())
    }

    fn wait(&self) -> Result<()> {
        self.context.call(result::ctx::synchronize).during("running on the GPU")
    }

    fn sleep_while_waiting(&self) {
        self.event_flags.set(sys::CUevent_flags::CU_EVENT_BLOCKING_SYNC);
    }

    fn time(&self, work: &mut dyn FnMut() -> Result<()>) -> Result<Duration> {
        let start = self.record_event().during("starting the clock")?;
        work()?;
        let end = self
            .record_event()
            .and_then(|end| end.synchronize().map(|()| end))
            .during("running on the GPU")?;
        elapsed(&start, &end)
    }
}

/// Returns the time between two events. cudarc's wrapper calls
/// `cuEventElapsedTime_v2`, which drivers before CUDA 12.8 lack.
fn elapsed(start: &CudaEvent, end: &CudaEvent) -> Result<Duration> {
    type ElapsedTime = unsafe extern "C" fn(*mut f32, sys::CUevent, sys::CUevent) -> CUresult;
    let action = "reading the GPU's clock";
    let mut milliseconds = 0.0;
    // SAFETY: that is the symbol's signature in every release, and both events have completed.
    unsafe {
        let call = sys::culib()
            .get::<ElapsedTime>("cuEventElapsedTime")
            .map_err(|e| Error::failed(action, e))?;
        call(&raw mut milliseconds, start.cu_event(), end.cu_event()).result().during(action)?;
    }
    Duration::try_from_secs_f64(f64::from(milliseconds) / 1e3)
        .map_err(|error| Error::failed(action, error))
}

/// Asks whether the link between two GPUs carries atomic operations. The answer only names the
/// route, so copies work without it where a library that wraps the driver lacks the call.
fn has_native_atomics(from: sys::CUdevice, to: sys::CUdevice) -> Result<bool> {
    use sys::{CUdevice, CUdevice_P2PAttribute as Attribute};
    type GetAttribute = unsafe extern "C" fn(*mut i32, Attribute, CUdevice, CUdevice) -> CUresult;
    let attribute = Attribute::CU_DEVICE_P2P_ATTRIBUTE_NATIVE_ATOMIC_SUPPORTED;
    let mut atomics = 0;
    // SAFETY: that is the symbol's signature, and the driver validates the handles.
    unsafe {
        if let Ok(call) = sys::culib().get::<GetAttribute>("cuDeviceGetP2PAttribute") {
            let status = call(&raw mut atomics, attribute, from, to);
            status.result().during("querying the link to another GPU")?;
        }
    }
    Ok(atomics != 0)
}

fn allocated<T>(bytes: usize, outcome: Result<T, DriverError>) -> Result<T> {
    match outcome {
        Err(DriverError(CUresult::CUDA_ERROR_OUT_OF_MEMORY)) => Err(Error::OutOfMemory { bytes }),
        other => other.during("allocating memory"),
    }
}

struct DeviceMemory {
    context: Context,
    address: sys::CUdeviceptr,
}

impl Allocation for DeviceMemory {
    fn handle(&self) -> usize {
        self.address as usize
    }

    fn upload(&mut self, offset: usize, bytes: &[u8]) -> Result<()> {
        // SAFETY: the range is inside the allocation, and the call returns once it has read `bytes`.
        let copy = || unsafe { result::memcpy_htod_sync(self.address + offset as u64, bytes) };
        self.context.call(copy).during("copying to the GPU")
    }

    fn download(&self, offset: usize, bytes: &mut [u8]) -> Result<()> {
        // SAFETY: the range is inside the allocation, and the call returns once it has filled `bytes`.
        let copy = || unsafe { result::memcpy_dtoh_sync(bytes, self.address + offset as u64) };
        self.context.call(copy).during("copying from the GPU")
    }

    fn set_all_bits(&mut self, bytes: usize) -> Result<()> {
        // SAFETY: the range is inside the allocation.
        let fill = || unsafe { result::memset_d8_sync(self.address, u8::MAX, bytes) };
        self.context.call(fill).during("filling GPU memory")
    }
}

impl Drop for DeviceMemory {
    fn drop(&mut self) {
        // SAFETY: it is freed once, here, after the kernels that use it have finished.
        let _ = self
            .context
            .call(|| result::ctx::synchronize().and(unsafe { result::free_sync(self.address) }));
    }
}

struct PinnedMemory {
    context: Context,
    start: *mut c_void,
}

impl PinnedAllocation for PinnedMemory {
    fn start(&self) -> *mut u8 {
        self.start.cast()
    }
}

impl Drop for PinnedMemory {
    fn drop(&mut self) {
        // SAFETY: it is freed once, here, and no copy outlives its call.
        let _ = self.context.call(|| unsafe { result::free_host(self.start) });
    }
}

struct Module {
    context: Context,
    module: sys::CUmodule,
}

impl Compiled for Module {
    fn function(&self, name: &str) -> Result<Box<dyn Function>> {
        let name = CString::new(name).expect("a kernel's name holds no NUL");
        // SAFETY: the module is loaded.
        let function =
            self.context.call(|| unsafe { result::module::get_function(self.module, name) });
        Ok(Box::new(KernelFunction {
            context: self.context.clone(),
            function: function.during("finding a kernel")?,
        }))
    }
}

impl Drop for Module {
    fn drop(&mut self) {
        // SAFETY: every `Kernel` keeps its module, so none is left to launch.
        let _ = self.context.call(|| unsafe { result::module::unload(self.module) });
    }
}

struct KernelFunction {
    context: Context,
    function: sys::CUfunction,
}

impl Function for KernelFunction {
    fn launch(&self, groups: u32, group_size: u32, args: &[Arg]) -> Result<()> {
        let mut pointers: Vec<_> = args.iter().map(|arg| arg.pointer().cast_mut()).collect();
        let (grid, block) = ((groups, 1, 1), (group_size, 1, 1));
        // SAFETY: the driver copies the arguments before it returns; see `Kernel::launch` for the rest.
        let launch = || unsafe {
            result::launch_kernel(self.function, grid, block, 0, null_mut(), &mut pointers)
        };
        self.context.call(launch).during("launching a kernel")
    }
}
