//! Forks a copy of the calling process that is not its descendant.

use std::io;

use rustix::process::{Pid, WaitOptions, setsid, waitpid};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Side {
    Caller,
    /// The copy, which leads a session of its own.
    Orphan,
}

/// Forks twice, as a daemon does, and returns in both processes.
///
/// # Safety
///
/// The process must have only one thread, since a lock that another held would stay locked in the copy.
pub unsafe fn fork() -> io::Result<Side> {
    // SAFETY: the caller guarantees that there is only one thread.
    let fork = || match unsafe { libc::fork() } {
        -1 => Err(io::Error::last_os_error()),
        pid => Ok(Pid::from_raw(pid)),
    };
    if let Some(child) = fork()? {
        // With SIGCHLD ignored, this fails once the child has ended.
        let _ = waitpid(Some(child), WaitOptions::empty());
        return Ok(Side::Caller);
    }
    if !matches!(fork(), Ok(None)) {
        // SAFETY: `_exit` runs none of the caller's clean-up, which this process must not repeat.
        unsafe { libc::_exit(0) }
    }
    setsid()?;
    Ok(Side::Orphan)
}
