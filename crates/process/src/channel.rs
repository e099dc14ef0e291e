//! Typed messages between processes, as JSON lines on a socket or a pipe.

use std::fs::File;
use std::io::{self, BufRead, BufReader, ErrorKind, Write};
use std::marker::PhantomData;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use serde::Serialize;
use serde::de::DeserializeOwned;

/// The sending end. Its clones can be used from several threads, and their messages do not mix.
pub struct Sender<T> {
    file: Arc<Mutex<File>>,
    message: PhantomData<fn(T)>,
}

impl<T> Clone for Sender<T> {
    fn clone(&self) -> Self {
        Self { file: Arc::clone(&self.file), message: PhantomData }
    }
}

impl<T: Serialize> Sender<T> {
    pub fn new(descriptor: impl Into<OwnedFd>) -> Self {
        Self { file: Arc::new(Mutex::new(descriptor.into().into())), message: PhantomData }
    }

    pub fn send(&self, message: &T) -> io::Result<()> {
        let line = serde_json::to_string(message)? + "\n";
        self.file.lock().unwrap_or_else(PoisonError::into_inner).write_all(line.as_bytes())
    }
}

#[derive(Debug, PartialEq, Eq)]
pub enum Received<T> {
    Message(T),
    TimedOut,
    /// The other process has exited, or has closed its end.
    Closed,
}

/// The receiving end. As an iterator, it waits for each message until the channel is closed.
///
/// A line that is no message is skipped, since a launcher may print its own lines in between.
pub struct Receiver<T> {
    reader: BufReader<File>,
    partial_line: Vec<u8>,
    message: PhantomData<fn() -> T>,
}

impl<T: DeserializeOwned> Receiver<T> {
    pub fn new(descriptor: impl Into<OwnedFd>) -> Self {
        let reader = BufReader::new(descriptor.into().into());
        Self { reader, partial_line: Vec::new(), message: PhantomData }
    }

    /// Returns the next message, unless the other process is silent for `timeout`.
    pub fn receive(&mut self, timeout: Duration) -> Received<T> {
        loop {
            if self.reader.buffer().is_empty() && !wait_readable(self.reader.get_ref(), timeout) {
                return Received::TimedOut;
            }
            let mut available = match self.reader.fill_buf() {
                Err(error) if error.kind() == ErrorKind::Interrupted => continue,
                Ok([]) | Err(_) => return Received::Closed,
                Ok(available) => available,
            };
            let length = available.read_until(b'\n', &mut self.partial_line).unwrap_or_default();
            self.reader.consume(length);
            if self.partial_line.ends_with(b"\n") {
                match serde_json::from_slice(&std::mem::take(&mut self.partial_line)) {
                    Ok(message) => return Received::Message(message),
                    Err(error) => log::debug!("skipped a line that is no message: {error}"),
                }
            }
        }
    }
}

impl<T: DeserializeOwned> Iterator for Receiver<T> {
    type Item = T;

    fn next(&mut self) -> Option<T> {
        match self.receive(Duration::MAX) {
            Received::Message(message) => Some(message),
            Received::TimedOut | Received::Closed => None,
        }
    }
}

/// Returns whether a read would not block, after waiting at most `timeout`. The time is counted in
/// short waits and not by the clock, so that a suspended job is not taken for a hung one.
pub fn wait_readable(descriptor: &impl AsFd, mut timeout: Duration) -> bool {
    const LONGEST_WAIT: Duration = Duration::from_millis(100);
    loop {
        let wait = timeout.min(LONGEST_WAIT);
        // A wait without end must not wake up, since that would disturb the rank on the same core.
        let limit = if timeout == Duration::MAX { None } else { Timespec::try_from(wait).ok() };
        match poll(&mut [PollFd::new(descriptor, PollFlags::IN)], limit.as_ref()) {
            Err(Errno::INTR) => {}
            Ok(0) if wait == timeout => return false,
            Ok(0) => timeout -= wait,
            _ => return true,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_survives_a_timeout_in_its_middle_and_a_launchers_lines() {
        let (reader, mut writer) = io::pipe().unwrap();
        let mut receiver = Receiver::<Vec<u32>>::new(reader);
        writer.write_all(b"srun: hello\n[1,").unwrap();
        assert_eq!(receiver.receive(Duration::ZERO), Received::TimedOut);
        writer.write_all(b"2]\n").unwrap();
        Sender::new(writer).send(&vec![3]).unwrap();
        assert_eq!(receiver.by_ref().collect::<Vec<_>>(), [vec![1, 2], vec![3]]);
        assert_eq!(receiver.receive(Duration::ZERO), Received::Closed);
    }
}
