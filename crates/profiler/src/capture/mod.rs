//! Copies a thread's registers and the top of its stack, in the least intrusive way that works.
//!
//! | The thread | is read through |
//! |---|---|
//! | is blocked | `/proc`, without any effect on it |
//! | runs | a perf event, which interrupts it like a timer |
//! | runs where perf events may not look | ptrace, which stops it for some microseconds |

mod access;
mod deferral;
mod descriptor;
mod interrupted_call;
mod perf;
mod ptrace;
mod return_watch;
mod snapshot;
mod state;
mod tracee;
mod transfer;

pub(crate) use access::Access;
pub(crate) use descriptor::Descriptor;
pub(crate) use perf::{PerfEvent, PerfOutcome};
pub(crate) use ptrace::Stopper;
pub(crate) use return_watch::ReturnWatch;
pub(crate) use snapshot::{STACK_BYTES, Snapshot};
pub(crate) use state::{SchedulerTimes, ThreadFiles, ThreadState, Wait};
