//! NVIDIA's library of collectives. Its calls are queued behind the GPU's other work.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::ptr::null_mut;
use std::sync::LazyLock;

use libloading::Library;

use super::{Cuda, Version};
use crate::{Accelerator, Buffer, Error, Memory, Result};

const LIBRARY: &str = "NCCL (libnccl.so.2)";
const FLOAT: c_int = 7;
const SUM: c_int = 0;

type Handle = *mut c_void;

#[repr(C)]
#[derive(Clone, Copy)]
struct UniqueId([u8; 128]);

/// The functions of nccl.h since release 2.7. A device address is a `usize`.
struct Functions {
    version: unsafe extern "C" fn(*mut c_int) -> c_int,
    error_string: unsafe extern "C" fn(c_int) -> *const c_char,
    unique_id: unsafe extern "C" fn(*mut UniqueId) -> c_int,
    init_rank: unsafe extern "C" fn(*mut Handle, c_int, UniqueId, c_int) -> c_int,
    init_all: unsafe extern "C" fn(*mut Handle, c_int, *const c_int) -> c_int,
    group_start: unsafe extern "C" fn() -> c_int,
    group_end: unsafe extern "C" fn() -> c_int,
    /// Unlike `ncclCommDestroy`, this does not wait for work that a failed partner will never do.
    abort: unsafe extern "C" fn(Handle) -> c_int,
    send: unsafe extern "C" fn(usize, usize, c_int, c_int, Handle, Handle) -> c_int,
    receive: unsafe extern "C" fn(usize, usize, c_int, c_int, Handle, Handle) -> c_int,
    allreduce: unsafe extern "C" fn(usize, usize, usize, c_int, c_int, Handle, Handle) -> c_int,
}

fn functions() -> Result<&'static Functions> {
    // SAFETY: loading runs only NCCL's initialisers, it is never unloaded, and the types are its own.
    static FOUND: LazyLock<Option<Functions>> = LazyLock::new(|| unsafe {
        let library: &Library = Box::leak(Library::new("libnccl.so.2").ok()?.into());
        Some(Functions {
            version: *library.get("ncclGetVersion").ok()?,
            error_string: *library.get("ncclGetErrorString").ok()?,
            unique_id: *library.get("ncclGetUniqueId").ok()?,
            init_rank: *library.get("ncclCommInitRank").ok()?,
            init_all: *library.get("ncclCommInitAll").ok()?,
            group_start: *library.get("ncclGroupStart").ok()?,
            group_end: *library.get("ncclGroupEnd").ok()?,
            abort: *library.get("ncclCommAbort").ok()?,
            send: *library.get("ncclSend").ok()?,
            receive: *library.get("ncclRecv").ok()?,
            allreduce: *library.get("ncclAllReduce").ok()?,
        })
    });
    FOUND.as_ref().ok_or_else(|| Error::not_found(LIBRARY))
}

pub(super) fn version() -> Result<Version> {
    functions().map(|functions| functions.release().0)
}

impl Functions {
    /// Returns the version and its patch number.
    fn release(&self) -> (Version, c_int) {
        let mut code = 0;
        // SAFETY: the pointer is to an int.
        unsafe { (self.version)(&raw mut code) };
        // Before 2.9, the minor number had one digit.
        let major = if code < 10_000 { 1000 } else { 10_000 };
        (Version { major: code / major, minor: code % major / 100 }, code % 100)
    }

    fn check(&self, action: &'static str, status: c_int) -> Result<()> {
        // SAFETY: for any number, it gives a text that lasts.
        let reason = || unsafe { CStr::from_ptr((self.error_string)(status)) }.to_string_lossy();
        if status == 0 { Ok(()) } else { Err(Error::failed(action, reason())) }
    }
}

/// One rank's part of a communicator.
pub struct Nccl<'a> {
    functions: &'static Functions,
    cuda: &'a Cuda,
    handle: Handle,
}

impl<'a> Nccl<'a> {
    /// Returns the communicator's id on rank 0. The other ranks only load the library, and get no id.
    pub fn unique_id(rank: u32) -> Result<Vec<u8>> {
        let functions = functions()?;
        let mut id = UniqueId([0; _]);
        if rank > 0 {
            return Ok(Vec::new());
        }
        // SAFETY: the pointer is to an id.
        functions.check("starting NCCL", unsafe { (functions.unique_id)(&raw mut id) })?;
        Ok(id.0.into())
    }

    pub fn init_rank(device: &'a Accelerator, id: &[u8], rank: u32, size: u32) -> Result<Self> {
        let functions = functions()?;
        let cuda = device.require_cuda()?;
        let mut handle = null_mut();
        let id = UniqueId(id.try_into().expect("the id is from unique_id"));
        cuda.make_current()?;
        // SAFETY: the pointer is to a handle.
        let status = unsafe {
            (functions.init_rank)(&raw mut handle, size.cast_signed(), id, rank.cast_signed())
        };
        functions.check("creating NCCL's communicator", status).map(|()| Self {
            functions,
            cuda,
            handle,
        })
    }

    /// Creates a communicator whose ranks are the `devices` of this process, in their order.
    pub fn init_all(devices: &'a [Accelerator]) -> Result<Vec<Self>> {
        let functions = functions()?;
        let gpus = devices.iter().map(Accelerator::require_cuda).collect::<Result<Vec<_>>>()?;
        let ordinals = Vec::from_iter(gpus.iter().map(|cuda| cuda.ordinal() as c_int));
        let mut handles = vec![null_mut(); gpus.len()];
        // SAFETY: both arrays have the length that is passed.
        let status = unsafe {
            (functions.init_all)(handles.as_mut_ptr(), gpus.len() as c_int, ordinals.as_ptr())
        };
        functions.check("creating NCCL's communicator", status)?;
        let rank = |(cuda, handle)| Self { functions, cuda, handle };
        Ok(gpus.into_iter().zip(handles).map(rank).collect())
    }

    /// Makes `calls` as one group, without which a thread's first rank would wait for its others.
    pub fn group(calls: impl FnOnce() -> Result<()>) -> Result<()> {
        let functions = functions()?;
        // SAFETY: it takes no arguments.
        functions.check("calling NCCL", unsafe { (functions.group_start)() })?;
        let called = calls();
        // SAFETY: it takes no arguments.
        called.and(functions.check("calling NCCL", unsafe { (functions.group_end)() }))
    }

    pub fn version(&self) -> String {
        let (version, patch) = self.functions.release();
        format!("NCCL {version}.{patch}")
    }

    fn call(&self, call: impl FnOnce(&Functions) -> c_int) -> Result<()> {
        self.cuda.make_current()?;
        self.functions.check("calling NCCL", call(self.functions))
    }

    pub fn send(&self, to: u32, message: &Buffer<f32>) -> Result<()> {
        // SAFETY: the buffer is that long, and is freed only once the GPU is idle.
        self.call(|nccl| unsafe {
            (nccl.send)(
                message.handle(),
                message.len(),
                FLOAT,
                to.cast_signed(),
                self.handle,
                null_mut(),
            )
        })
    }

    pub fn receive(&self, from: u32, buffer: &mut Buffer<f32>) -> Result<()> {
        // SAFETY: as in `send`.
        self.call(|nccl| unsafe {
            (nccl.receive)(
                buffer.handle(),
                buffer.len(),
                FLOAT,
                from.cast_signed(),
                self.handle,
                null_mut(),
            )
        })
    }

    pub fn allreduce_sum(&self, own: &Buffer<f32>, result: &mut Buffer<f32>) -> Result<()> {
        let len = own.len().min(result.len());
        // SAFETY: as in `send`.
        self.call(|nccl| unsafe {
            (nccl.allreduce)(
                own.handle(),
                result.handle(),
                len,
                FLOAT,
                SUM,
                self.handle,
                null_mut(),
            )
        })
    }
}

impl Drop for Nccl<'_> {
    fn drop(&mut self) {
        // SAFETY: the handle is live, and is given up once.
        let _ = self.call(|nccl| unsafe { (nccl.abort)(self.handle) });
    }
}
