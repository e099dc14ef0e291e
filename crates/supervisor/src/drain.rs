//! Reads a stream of output up to its end, or up to what had been written when the reader was stopped.

use std::io::{self, ErrorKind, PipeReader, Read};
use std::os::fd::AsFd;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::{Errno, retry_on_intr};

const PAUSE: Timespec = Timespec { tv_sec: 0, tv_nsec: 200_000_000 };
const CHUNK: usize = 64 << 10;
/// More than a pipe holds, so that a daemon that goes on printing cannot keep a pump alive.
const MOST_AFTER_STOP: usize = 2 << 20;

pub enum Drained<'a> {
    Bytes(&'a [u8]),
    /// The writer has paused, as it does after a prompt.
    Pause,
}

/// Reads a pipe or a pseudo-terminal until its end, or until `take` breaks. Once `stopped` has been
/// closed, only what has been written already is read.
pub fn drain(
    mut output: impl Read + AsFd,
    stopped: &PipeReader,
    mut take: impl FnMut(Drained) -> std::ops::ControlFlow<()>,
) -> io::Result<()> {
    let mut buffer = vec![0; CHUNK];
    let mut read_after_stop = 0;
    while read_after_stop < MOST_AFTER_STOP {
        let mut both = [PollFd::new(&output, PollFlags::IN), PollFd::new(stopped, PollFlags::IN)];
        if retry_on_intr(|| poll(&mut both, Some(&PAUSE)))? == 0 {
            if take(Drained::Pause).is_break() {
                break;
            }
            retry_on_intr(|| poll(&mut both, None))?;
        }
        let is_stopped = !both[1].revents().is_empty();
        // The output may have come between poll's look at it and the stop.
        if is_stopped && retry_on_intr(|| poll(&mut both[..1], Some(&Timespec::default())))? == 0 {
            break;
        }
        let length = match output.read(&mut buffer) {
            Err(error) if error.kind() == ErrorKind::Interrupted => continue,
            // This is how a pseudo-terminal says that its last writer has closed it.
            Err(error) if Errno::from_io_error(&error) == Some(Errno::IO) => 0,
            length => length?,
        };
        if length == 0 || take(Drained::Bytes(&buffer[..length])).is_break() {
            break;
        }
        if is_stopped {
            read_after_stop += length;
        }
    }
    Ok(())
}
