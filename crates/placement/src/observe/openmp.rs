//! Starts a team in the real OpenMP runtime, to see where it puts its threads.

use std::ffi::{c_int, c_uint, c_void};
use std::io;
use std::sync::Mutex;

use libloading::Library;
use rankwise_linux::affinity;
use rankwise_model::binding::ThreadBinding;
use rankwise_model::env::Env;

use crate::runtime_env::omp_num_threads;

/// The OpenMP runtimes of GCC, LLVM and Intel, which all offer GCC's entry point.
const RUNTIMES: [&str; 4] = ["libgomp.so.1", "libomp.so", "libomp.so.5", "libiomp5.so"];
/// No larger team is started, because a runtime that cannot create its threads aborts the process.
const MAX_THREADS: u32 = 2048;

type Body = extern "C" fn(*mut c_void);
type Parallel = unsafe extern "C" fn(Body, *mut c_void, c_uint, c_uint);

struct Team {
    thread_number: unsafe extern "C" fn() -> c_int,
    threads: Mutex<Vec<io::Result<ThreadBinding>>>,
}

/// Returns the threads of a team, or only the calling thread if no runtime is installed. Loading a
/// runtime can narrow the calling thread's affinity.
pub(super) fn team(env: &Env) -> io::Result<Vec<ThreadBinding>> {
    let team = if omp_num_threads(env) <= Some(MAX_THREADS) { run_team() } else { None };
    let mut threads: Vec<_> =
        team.unwrap_or_else(|| vec![observe_thread(0)]).into_iter().collect::<io::Result<_>>()?;
    threads.sort_by_key(|thread| thread.thread);
    Ok(threads)
}

fn run_team() -> Option<Vec<io::Result<ThreadBinding>>> {
    // SAFETY: loading a runtime runs only its own initialisers.
    let runtime = RUNTIMES.iter().find_map(|&name| unsafe { Library::new(name) }.ok())?;
    // The runtime's threads outlive the team, so the library must never be unloaded.
    let runtime: &Library = Box::leak(Box::new(runtime));
    // SAFETY: the types are those of the ABI, and the team outlives the call, which returns when
    // all threads have left the body.
    unsafe {
        let parallel = *runtime.get::<Parallel>("GOMP_parallel").ok()?;
        let team = Team {
            thread_number: *runtime.get("omp_get_thread_num").ok()?,
            threads: Mutex::default(),
        };
        parallel(body, (&raw const team).cast_mut().cast(), 0, 0);
        team.threads.into_inner().ok()
    }
}

extern "C" fn body(team: *mut c_void) {
    // SAFETY: this is the pointer that `run_team` passed, and the runtime's function needs nothing.
    let (team, number) = unsafe {
        let team = &*team.cast::<Team>();
        (team, (team.thread_number)())
    };
    let thread = observe_thread(number.cast_unsigned());
    if let Ok(mut threads) = team.threads.lock() {
        threads.push(thread);
    }
}

fn observe_thread(thread: u32) -> io::Result<ThreadBinding> {
    Ok(ThreadBinding { thread, hwt: affinity::current_cpu(), cpus: affinity::own()? })
}
