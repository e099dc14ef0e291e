//! MPI's C interface. The two families differ only in their handles.

use std::ffi::{CStr, c_int, c_void};
use std::path::PathBuf;
use std::ptr::null_mut;

use libloading::os::unix::Library;
use rankwise_model::bench::MpiFamily;
use rankwise_model::env::Env;

use crate::world::Transport;
use crate::{Reduction, Span, SpanMut, World};

const THREAD_FUNNELED: c_int = 1;
/// MPICH's `MPI_MAX_LIBRARY_VERSION_STRING`, which is larger than Open MPI's.
const MAX_VERSION_LENGTH: usize = 8192;
const TAG: c_int = 0;

type In = *const u8;
type Out = *mut u8;
type Loaded<T> = Result<T, libloading::Error>;

struct Handles<H> {
    world: H,
    byte: H,
    float: H,
    double: H,
    sum: H,
    max: H,
    status_ignore: *mut c_void,
}

/// The constants of MPICH's mpi.h, which its ABI fixes.
const MPICH_HANDLES: Handles<c_int> = Handles {
    world: 0x4400_0000,
    byte: 0x4c00_010d,
    float: 0x4c00_040a,
    double: 0x4c00_080b,
    sum: 0x5800_0003,
    max: 0x5800_0001,
    status_ignore: std::ptr::without_provenance_mut(1),
};

/// Looks up Open MPI's handles, which are the addresses of its global objects.
fn open_mpi_handles(library: &Library) -> Loaded<Handles<*mut c_void>> {
    // SAFETY: only the symbols' addresses are taken.
    let handle = |name: &str| unsafe { library.get::<*mut c_void>(name).map(|address| *address) };
    Ok(Handles {
        world: handle("ompi_mpi_comm_world")?,
        byte: handle("ompi_mpi_byte")?,
        float: handle("ompi_mpi_float")?,
        double: handle("ompi_mpi_double")?,
        sum: handle("ompi_mpi_op_sum")?,
        max: handle("ompi_mpi_op_max")?,
        status_ignore: null_mut(),
    })
}

macro_rules! functions {
    ($($field:ident = $symbol:literal($($argument:ty),*);)*) => {
        struct Mpi<H> {
            handles: Handles<H>,
            $($field: unsafe extern "C" fn($($argument),*) -> c_int,)*
        }

        impl<H> Mpi<H> {
            fn find(library: &'static Library, handles: Handles<H>) -> Loaded<Self> {
                // SAFETY: the signatures are the standard's, and the library is never unloaded.
                unsafe { Ok(Self { handles, $($field: *library.get($symbol)?,)* }) }
            }
        }
    };
}

functions! {
    init = "MPI_Init_thread"(*mut c_int, *mut c_void, c_int, *mut c_int);
    finalize = "MPI_Finalize"();
    abort = "MPI_Abort"(H, c_int);
    rank = "MPI_Comm_rank"(H, *mut c_int);
    size = "MPI_Comm_size"(H, *mut c_int);
    barrier = "MPI_Barrier"(H);
    send = "MPI_Send"(In, c_int, H, c_int, c_int, H);
    receive = "MPI_Recv"(Out, c_int, H, c_int, c_int, H, *mut c_void);
    isend = "MPI_Isend"(In, c_int, H, c_int, c_int, H, *mut H);
    irecv = "MPI_Irecv"(Out, c_int, H, c_int, c_int, H, *mut H);
    waitall = "MPI_Waitall"(c_int, *mut H, *mut c_void);
    allreduce = "MPI_Allreduce"(In, Out, c_int, H, H, H);
    gather = "MPI_Gatherv"(In, c_int, H, Out, *const c_int, *const c_int, H, c_int, H);
    allgather = "MPI_Allgatherv"(In, c_int, H, Out, *const c_int, *const c_int, H, H);
}

pub(crate) fn family_of(library: &Library) -> MpiFamily {
    if open_mpi_handles(library).is_ok() { MpiFamily::OpenMpi } else { MpiFamily::Mpich }
}

/// Returns whether the library has the standard ABI of MPI 5, whose handles are neither family's.
pub(crate) fn has_standard_abi(library: &Library) -> bool {
    type GetVersion = unsafe extern "C" fn(*mut c_int, *mut c_int) -> c_int;
    // A library of MPI 5 with an ABI of its own answers -1.
    let (mut major, mut minor) = (-1, -1);
    // SAFETY: the signature is the standard's, which allows the call before MPI is initialized.
    unsafe {
        if let Ok(get_version) = library.get::<GetVersion>("MPI_Abi_get_version") {
            get_version(&raw mut major, &raw mut minor);
        }
    }
    major > 0
}

/// Starts MPI, which a process can do once.
pub(crate) fn start(library: &'static Library, env: &Env) -> Loaded<World> {
    let (name, _) = identity(library)?;
    let mut world = match open_mpi_handles(library) {
        Ok(handles) => Mpi::find(library, handles)?.start(name),
        Err(_) => Mpi::find(library, MPICH_HANDLES)?.start(name),
    };
    let is_on = |name: &&str| env.get(name) == Some("1");
    // SAFETY: where it exists, it takes nothing and returns an int.
    let supports_cuda = unsafe {
        library
            .get::<unsafe extern "C" fn() -> c_int>("MPIX_Query_cuda_support")
            .map(|query| query() == 1)
    };
    // MVAPICH's and Cray's switches count only for them.
    let has_switch = ["MVAPICH", "CRAY"].iter().any(|name| world.library.contains(name));
    let switches = ["MV2_USE_CUDA", "MVP_USE_CUDA", "MVP_ENABLE_GPU", "MPICH_GPU_SUPPORT_ENABLED"];
    world.is_gpu_aware = supports_cuda.unwrap_or(false) || has_switch && switches.iter().any(is_on);
    Ok(world)
}

/// Returns the library's name and version, and its file. MPI need not be initialized for this.
pub(crate) fn identity(library: &Library) -> Loaded<(String, PathBuf)> {
    type Describe = unsafe extern "C" fn(*mut u8, *mut c_int) -> c_int;
    let mut text = vec![0; MAX_VERSION_LENGTH + 1];
    let mut length = 0;
    // SAFETY: the signature and the text's size are the standard's, and dladdr's name lasts.
    let file = unsafe {
        let describe = *library.get::<Describe>("MPI_Get_library_version")?;
        describe(text.as_mut_ptr(), &raw mut length);
        let mut found = std::mem::zeroed();
        let is_known = libc::dladdr(describe as *const c_void, &raw mut found) != 0;
        if is_known { CStr::from_ptr(found.dli_fname) } else { c"" }
    };
    let text = CStr::from_bytes_until_nul(&text).unwrap_or_default().to_string_lossy();
    let fields = text.split([',', '\n']).next().unwrap_or_default().split_whitespace();
    let name = fields.filter(|field| !field.ends_with(':')).collect::<Vec<_>>().join(" ");
    Ok((name, file.to_string_lossy().into_owned().into()))
}

impl<H: Copy + 'static> Mpi<H> {
    fn start(self, name: String) -> World {
        let (mut level, mut rank, mut size) = (0, 0, 0);
        // SAFETY: every pointer is to a live value of the size that the standard asks for.
        unsafe {
            (self.init)(null_mut(), null_mut(), THREAD_FUNNELED, &raw mut level);
            (self.rank)(self.handles.world, &raw mut rank);
            (self.size)(self.handles.world, &raw mut size);
        }
        World {
            rank: rank.cast_unsigned(),
            size: size.cast_unsigned(),
            library: name,
            is_gpu_aware: false,
            transport: Box::new(self),
        }
    }
}

fn int(count: usize) -> c_int {
    count.try_into().expect("a message is under 2 GiB")
}

// SAFETY, for all calls: a span is valid for its length, and is borrowed until its message is complete.
#[allow(clippy::undocumented_unsafe_blocks)]
impl<H: Copy> Transport for Mpi<H> {
    fn send(&self, to: u32, message: Span) {
        let Handles { world, byte, .. } = self.handles;
        unsafe {
            (self.send)(message.start, int(message.bytes), byte, to.cast_signed(), TAG, world)
        };
    }

    fn receive(&self, from: u32, buffer: SpanMut) {
        let Handles { world, byte, status_ignore, .. } = self.handles;
        unsafe {
            (self.receive)(
                buffer.start,
                int(buffer.bytes),
                byte,
                from.cast_signed(),
                TAG,
                world,
                status_ignore,
            )
        };
    }

    fn exchange(
        &self,
        sends: &[(u32, Span)],
        receives: &mut [(u32, SpanMut)],
        meanwhile: &mut dyn FnMut(),
    ) {
        let Handles { world, byte, status_ignore, .. } = self.handles;
        let mut requests = vec![world; receives.len() + sends.len()];
        let (receive_requests, send_requests) = requests.split_at_mut(receives.len());
        for ((from, buffer), request) in receives.iter().zip(receive_requests) {
            unsafe {
                (self.irecv)(
                    buffer.start,
                    int(buffer.bytes),
                    byte,
                    from.cast_signed(),
                    TAG,
                    world,
                    request,
                )
            };
        }
        for ((to, message), request) in sends.iter().zip(send_requests) {
            unsafe {
                (self.isend)(
                    message.start,
                    int(message.bytes),
                    byte,
                    to.cast_signed(),
                    TAG,
                    world,
                    request,
                )
            };
        }
        // Unwinding would free memory that MPI still writes to.
        if std::panic::catch_unwind(std::panic::AssertUnwindSafe(meanwhile)).is_err() {
            self.abort();
        }
        unsafe { (self.waitall)(int(requests.len()), requests.as_mut_ptr(), status_ignore) };
    }

    fn allreduce(&self, reduction: Reduction, own: Span, result: SpanMut) {
        let Handles { world, float, double, sum, max, .. } = self.handles;
        let (kind, size, operation) = match reduction {
            Reduction::SumF32 => (float, size_of::<f32>(), sum),
            Reduction::SumF64 => (double, size_of::<f64>(), sum),
            Reduction::MaxF64 => (double, size_of::<f64>(), max),
        };
        unsafe {
            (self.allreduce)(own.start, result.start, int(own.bytes / size), kind, operation, world)
        };
    }

    fn barrier(&self) {
        unsafe { (self.barrier)(self.handles.world) };
    }

    fn gather(&self, own: &[u8], lengths: &[usize], to_all: bool) -> Vec<u8> {
        let Handles { world, byte, .. } = self.handles;
        let counts: Vec<_> = lengths.iter().copied().map(int).collect();
        let mut offsets = Vec::new();
        let mut total = 0;
        for length in lengths {
            offsets.push(int(total));
            total += length;
        }
        let mut rank = 0;
        unsafe { (self.rank)(world, &raw mut rank) };
        let mut all = vec![0; if to_all || rank == 0 { total } else { 0 }];
        let count = int(own.len());
        let buffer = all.as_mut_ptr();
        let [counts, offsets] = [counts.as_ptr(), offsets.as_ptr()];
        if to_all {
            unsafe {
                (self.allgather)(own.as_ptr(), count, byte, buffer, counts, offsets, byte, world)
            };
        } else {
            unsafe {
                (self.gather)(own.as_ptr(), count, byte, buffer, counts, offsets, byte, 0, world)
            };
        }
        all
    }

    fn abort(&self) -> ! {
        unsafe { (self.abort)(self.handles.world, 1) };
        std::process::exit(1)
    }
}

impl<H> Drop for Mpi<H> {
    fn drop(&mut self) {
        // MPI_Finalize is collective, so a rank that panics would deadlock in it.
        if !std::thread::panicking() {
            // SAFETY: nothing can call MPI any more.
            unsafe { (self.finalize)() };
        }
    }
}
