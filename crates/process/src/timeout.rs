//! Calls that may never return, such as those into a driver or a network file system.

use std::io::{self, ErrorKind};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

/// Runs `work` in a thread of its own, which is left behind if it has not ended within `timeout`.
pub fn call_within<T: Send + 'static>(
    timeout: Duration,
    work: impl FnOnce() -> T + Send + 'static,
) -> io::Result<T> {
    let (sender, result) = mpsc::channel();
    thread::Builder::new().spawn(move || drop(sender.send(work())))?;
    result.recv_timeout(timeout).map_err(|error| match error {
        RecvTimeoutError::Timeout => {
            let message = format!("there was no answer within {} s", timeout.as_secs());
            io::Error::new(ErrorKind::TimedOut, message)
        }
        RecvTimeoutError::Disconnected => io::Error::other("its thread panicked"),
    })
}
