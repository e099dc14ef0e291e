//! Holds back a rank's `MPI_Abort` until the lines that explain it have reached the launcher.
//!
//! Hydra exits as soon as it hears of an abort, and drops all output that it has not yet forwarded.
//! The abort travels on the socket in `PMI_FD`, so the supervisor relays all traffic on that socket.

use std::io::{self, Write};
use std::net::Shutdown;
use std::os::fd::{BorrowedFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::net::UnixStream;
use std::sync::{Arc, OnceLock};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use rankwise_linux::process_env;
use rustix::fs::FileType;

use super::profiling::Profiling;

/// PMI-1 and PMI-2 both start the request with these bytes.
const ABORT_REQUEST: &[u8] = b"cmd=abort";
/// The delay is for all ranks' output, since one rank often prints the error while others abort.
const TIME_FOR_LAST_LINES: Duration = Duration::from_millis(300);
/// The launcher answers an abort by killing the sampler too, which records the stack.
const TIME_TO_RECORD: Duration = Duration::from_millis(100);

/// Dropping the relay waits until the launcher has all of the rank's requests.
pub(crate) struct PmiRelay {
    ranks_end: UnixStream,
    requests: Option<JoinHandle<io::Result<()>>>,
    profiling: Arc<OnceLock<Arc<Profiling>>>,
}

impl PmiRelay {
    /// Puts a socket of its own under the number in `PMI_FD`, which the command then inherits.
    /// Returns `None` under a launcher that has passed no such socket.
    pub(crate) fn insert() -> io::Result<Option<Self>> {
        let Some(mut inherited) = inherited_socket() else { return Ok(None) };
        let launcher = UnixStream::from(inherited.try_clone()?);
        let (own_end, ranks_end) = UnixStream::pair()?;
        rustix::io::dup2(&ranks_end, &mut inherited)?;

        let mut responses = launcher.try_clone()?;
        let mut to_rank = own_end.try_clone()?;
        thread::Builder::new().spawn(move || {
            let _ = io::copy(&mut responses, &mut to_rank);
            to_rank.shutdown(Shutdown::Write)
        })?;
        let profiling = Arc::<OnceLock<_>>::default();
        let requests = thread::Builder::new().spawn({
            let profiling = Arc::clone(&profiling);
            move || forward_requests(own_end, launcher, &profiling)
        })?;
        Ok(Some(Self { ranks_end: inherited.into(), requests: Some(requests), profiling }))
    }

    /// Has the rank's stack saved during an abort, since MPICH does not print where it was called.
    pub(crate) fn save_stack_on_abort(&self, profiling: Arc<Profiling>) {
        let _ = self.profiling.set(profiling);
    }
}

impl Drop for PmiRelay {
    fn drop(&mut self) {
        if self.ranks_end.shutdown(Shutdown::Write).is_ok() {
            let _ = self.requests.take().map(JoinHandle::join);
        }
    }
}

fn inherited_socket() -> Option<OwnedFd> {
    let number: RawFd = process_env().parse::<u16>("PMI_FD")?.into();
    // SAFETY: the number is only looked at, which fails if it is not open.
    let borrowed = unsafe { BorrowedFd::borrow_raw(number) };
    let is_socket = FileType::from_raw_mode(rustix::fs::fstat(borrowed).ok()?.st_mode).is_socket();
    // This process's own descriptors are all closed on exec, and a stale number may be one of them.
    let is_inherited = rustix::io::fcntl_getfd(borrowed).ok()?.is_empty();
    // SAFETY: the launcher has opened it for this process, and nothing else here uses it.
    (is_socket && is_inherited).then(|| unsafe { OwnedFd::from_raw_fd(number) })
}

fn forward_requests(
    rank: UnixStream,
    mut launcher: UnixStream,
    profiling: &OnceLock<Arc<Profiling>>,
) -> io::Result<()> {
    let mut buffer = vec![0; 64 << 10];
    loop {
        let request = match rustix::io::retry_on_intr(|| rustix::io::read(&rank, &mut buffer[..]))?
        {
            0 => return Ok(()),
            length => &buffer[..length],
        };
        if request.windows(ABORT_REQUEST.len()).any(|bytes| bytes == ABORT_REQUEST) {
            thread::sleep(TIME_FOR_LAST_LINES);
            if let Some(profiling) = profiling.get() {
                profiling.save_stacks();
                thread::sleep(TIME_TO_RECORD);
            }
        }
        launcher.write_all(request)?;
    }
}
