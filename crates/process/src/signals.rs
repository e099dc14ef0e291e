//! Signal handling. Every caught signal becomes one byte in a pipe, which ordinary code reads.
//!
//! The handler itself writes the byte. So a process that sees its child die of a signal to the whole
//! process group has that signal in its own queue already.

use std::io::{self, PipeReader, Read};
use std::os::fd::OwnedFd;
use std::sync::{Arc, Mutex, PoisonError};
use std::thread;
use std::time::Duration;

use rankwise_linux::signals;
pub use signal_hook::consts::signal::*;
use signal_hook::low_level;

use crate::channel::{Received, wait_readable};

/// These signals ask a process to end.
pub const TERMINATING: [i32; 4] = [SIGHUP, SIGINT, SIGQUIT, SIGTERM];

/// Returns the signals that schedulers and users send to end a job or to warn it.
pub fn forwarded() -> Vec<i32> {
    let warnings = [SIGUSR1, SIGUSR2, SIGALRM, SIGXCPU, SIGABRT, SIGURG];
    TERMINATING.into_iter().chain(warnings).chain(signals::real_time()).collect()
}

/// Leaves out the signals that this process ignores, since catching one would undo `nohup`.
pub fn unless_ignored(candidates: impl IntoIterator<Item = i32>) -> Vec<i32> {
    candidates.into_iter().filter(|&signal| !signals::is_ignored(signal)).collect()
}

/// Returns a name such as `SIGTERM`.
pub fn name(signal: i32) -> String {
    low_level::signal_name(signal).map_or_else(|| format!("signal {signal}"), str::to_owned)
}

/// Keeps `signal` from ending this process. Unlike an ignored signal, it still ends children.
pub fn survive(signal: i32) -> io::Result<()> {
    signal_hook::flag::register(signal, Arc::default()).map(drop)
}

/// Ends the process as `signal` would have, which is what makes a shell stop its loop or script.
pub fn die_of(signal: i32) -> io::Result<()> {
    log::logger().flush();
    low_level::emulate_default_handler(signal)
}

/// Stops the process until it is continued, as Ctrl-Z would have.
pub fn suspend() -> io::Result<()> {
    low_level::emulate_default_handler(SIGTSTP)
}

/// Takes `signals` in a process that loads drivers. Call this before the process starts a thread.
///
/// Drivers replace signal handlers at any time, and LLVM's handler, which comes with PoCL, ends the
/// process. So the signals are blocked in every thread, and one thread takes them with `sigwait`.
pub(crate) fn catch_despite_drivers(
    signals: &[i32],
    on_signal: impl Fn(i32) + Send + 'static,
) -> io::Result<()> {
    let blocked = signals::block(signals);
    let take_each = move || {
        loop {
            on_signal(blocked.wait());
        }
    };
    thread::Builder::new().spawn(take_each).map(drop)
}

/// The writing end of a [`SignalQueue`], which may be in another process.
#[derive(Clone)]
pub struct SignalSender(Arc<OwnedFd>);

impl SignalSender {
    pub(crate) fn new(pipe: OwnedFd) -> io::Result<Self> {
        // A handler must not block. The pipe is full only after 65,536 unread signals.
        rustix::io::ioctl_fionbio(&pipe, true)?;
        Ok(Self(Arc::new(pipe)))
    }

    /// Queues `signal` as if it had been caught.
    pub fn send(&self, signal: i32) {
        let _ = rustix::io::write(&*self.0, &[signal as u8]);
    }

    /// Queues each of `signals` whenever it comes, for the rest of the process's life.
    pub fn catch(&self, signals: &[i32]) -> io::Result<()> {
        for &signal in signals {
            let sender = self.clone();
            // SAFETY: the action only calls `write`, which is safe in a signal handler.
            unsafe { low_level::register(signal, move || sender.send(signal)) }?;
        }
        Ok(())
    }
}

/// Signals in the order in which they came. As an iterator, it waits for each of them.
pub struct SignalQueue(PipeReader);

impl SignalQueue {
    /// Returns an empty queue, which is closed once all its senders have been dropped.
    pub fn new() -> io::Result<(SignalSender, Self)> {
        let (reader, writer) = io::pipe()?;
        Ok((SignalSender::new(writer.into())?, Self(reader)))
    }

    /// Returns a queue that gets `signals` for the rest of the process's life.
    pub fn catch(signals: &[i32]) -> io::Result<Self> {
        let (sender, queue) = Self::new()?;
        sender.catch(signals)?;
        Ok(queue)
    }

    pub(crate) fn reading(pipe: PipeReader) -> Self {
        Self(pipe)
    }

    pub fn receive(&self, timeout: Duration) -> Received<i32> {
        if !wait_readable(&self.0, timeout) {
            return Received::TimedOut;
        }
        let mut signal = [0];
        match (&self.0).read_exact(&mut signal) {
            Ok(()) => Received::Message(signal[0].into()),
            Err(_) => Received::Closed,
        }
    }

    /// Takes the signals that have come so far, without waiting.
    pub fn pending(&self) -> Vec<i32> {
        let mut pending = Vec::new();
        while let Received::Message(signal) = self.receive(Duration::ZERO) {
            pending.push(signal);
        }
        pending
    }
}

impl Iterator for SignalQueue {
    type Item = i32;

    fn next(&mut self) -> Option<i32> {
        match self.receive(Duration::MAX) {
            Received::Message(signal) => Some(signal),
            Received::TimedOut | Received::Closed => None,
        }
    }
}

/// All signals that have come so far, for a process in which several threads ask.
pub struct SignalHistory {
    queue: SignalQueue,
    received: Mutex<Vec<i32>>,
}

impl SignalHistory {
    pub fn catch(signals: &[i32]) -> io::Result<Self> {
        Ok(Self { queue: SignalQueue::catch(signals)?, received: Mutex::default() })
    }

    /// Returns every signal since [`Self::catch`], the oldest first.
    pub fn received(&self) -> Vec<i32> {
        let mut received = self.received.lock().unwrap_or_else(PoisonError::into_inner);
        for signal in self.queue.pending() {
            log::debug!("caught {}", name(signal));
            received.push(signal);
        }
        received.clone()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_caught_signal_is_in_the_history_at_once_and_stays_there() {
        let history = SignalHistory::catch(&[SIGURG, SIGWINCH]).unwrap();
        for signal in [SIGWINCH, SIGURG, SIGURG] {
            low_level::raise(signal).unwrap();
        }
        assert_eq!(history.received(), [SIGWINCH, SIGURG, SIGURG]);
        assert_eq!(history.received().len(), 3);
    }
}
