//! Which waits can be a stall. Nothing here does I/O.

use rankwise_model::profile::Category;
use rankwise_model::stacks::Blocker;

use crate::capture::Wait;
use crate::classify::Marker;
use crate::observation::Observation;

/// The calls that return only when all ranks have started.
const RENDEZVOUS_CALLS: [&str; 4] =
    ["MPI_Init", "MPI_Init_thread", "init_process_group", "new_group"];

/// Returns what the thread waits for, or `None` if it works or waits for its user.
pub(super) fn blocker_of(observation: &Observation) -> Option<Blocker> {
    let wait = observation.wait();
    if matches!(wait, Some(Wait::Output | Wait::Stdin)) || observation.has(Marker::Debugger) {
        return None;
    }
    let call = observation.call_name().unwrap_or_default();
    Some(match (observation.category, wait) {
        (_, Some(Wait::Storage)) => Blocker::Storage,
        (Category::Mpi | Category::Collective, _) => Blocker::Communication,
        // In collective I/O, most ranks spin while a few of them write.
        (Category::FileIo, None) if call.starts_with("MPI_") => Blocker::Communication,
        (Category::Startup, _) if RENDEZVOUS_CALLS.contains(&call) => Blocker::Rendezvous,
        // A launch waits too, once the GPU's queue is full.
        (category, _) if Category::GPU.contains(&category) && observation.is_in_gpu_driver() => {
            Blocker::Gpu
        }
        (_, None) => return None,
        (Category::Input, _) => Blocker::Loader,
        (_, Some(Wait::Sleep)) => Blocker::Sleep,
        (_, Some(Wait::Futex)) => Blocker::Lock,
        (_, Some(_)) => Blocker::Other,
    })
}

/// Returns what a thread still waits for if its call returns and is made again at the same line,
/// with no work in between. Returns `None` if the return is itself progress.
pub(super) fn blocker_after_return(blocker: Blocker, has_loader_workers: bool) -> Option<Blocker> {
    match blocker {
        Blocker::Communication | Blocker::Gpu | Blocker::Storage => None,
        Blocker::Sleep | Blocker::Rendezvous | Blocker::Stopped => Some(blocker),
        // PyTorch looks every 5 s whether its workers are alive. A batch would show as their I/O.
        Blocker::Loader if has_loader_workers => Some(blocker),
        Blocker::Loader | Blocker::Lock | Blocker::Other => Some(Blocker::Other),
    }
}
