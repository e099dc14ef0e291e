//! Sends a rank's output through its launcher in frames, which reach the attempt whole.
//!
//! mpirun forwards whatever one `read` gives it, so it cuts lines wherever its buffer ends, and then
//! puts another rank's output into the cut. Here no `read` can end inside a frame: the pipe to the
//! launcher holds no more than the launcher reads at once, and a write has only whole frames.

use std::fs::File;
use std::io::{self, IsTerminal, PipeReader, PipeWriter, Write};
use std::ops::ControlFlow;
use std::os::fd::OwnedFd;
use std::process::Command;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, poll};
use rustix::fs::{Mode, OFlags};
use rustix::io::retry_on_intr;
use rustix::pipe::{PIPE_BUF, fcntl_setpipe_size};
use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};
use rustix::termios::{OptionalActions, tcgetattr, tcsetattr};

use crate::drain::{Drained, drain};
use crate::frames::{Frame, LONGEST_FRAME, Stream};

/// The lines of a burst gather for this long, or each would wake every process on its way to the log.
const TIME_TO_GATHER: Duration = Duration::from_micros(300);

/// Dropping it waits until all that the command has printed is with the launcher.
pub(crate) struct FramedOutput {
    /// Closing it tells the threads to take what has been printed, and end.
    running: Option<PipeWriter>,
    threads: Vec<JoinHandle<()>>,
    pacing: Pacing,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Pacing {
    /// The pipe's capacity is limit enough.
    None,
    /// The smallest pipe is one page, and that is more than the launcher reads at once.
    OneWriteAtATime,
}

impl FramedOutput {
    /// Takes over both of the command's streams. The launcher forwards `chunk_size` bytes uncut.
    pub(crate) fn attach(command: &mut Command, rank: u32, chunk_size: usize) -> io::Result<Self> {
        // Standard error is used since Open MPI gives a rank no pipe for standard output. A launcher
        // that gives no pipe here either still gets whole frames in each write.
        let pacing = match fcntl_setpipe_size(io::stderr(), chunk_size) {
            Ok(capacity) if capacity <= chunk_size => Pacing::None,
            _ => Pacing::OneWriteAtATime,
        };
        let (stopped, running) = io::pipe()?;
        let stopped = Arc::new(stopped);
        let mut output = Self { running: Some(running), threads: Vec::new(), pacing };
        command.stdout(output.forward(rank, Stream::Stdout, &stopped)?);
        command.stderr(output.forward(rank, Stream::Stderr, &stopped)?);
        Ok(output)
    }

    /// Returns the command's end of the stream.
    fn forward(
        &mut self,
        rank: u32,
        stream: Stream,
        stopped: &Arc<PipeReader>,
    ) -> io::Result<OwnedFd> {
        // On a terminal C's stdio flushes each line, and the program must go on doing that.
        let has_terminal = stream == Stream::Stdout && io::stdout().is_terminal();
        let terminal = if has_terminal { terminal_like_stdout().ok() } else { None };
        let (reader, writer) = match terminal {
            Some(ends) => ends,
            None => io::pipe().map(|(reader, writer)| (reader.into(), writer.into()))?,
        };
        let stopped = Arc::clone(stopped);
        let pacing = self.pacing;
        self.threads.push(thread::Builder::new().spawn(move || {
            // If the launcher is gone, the command finds its stream broken, as it would without rankwise.
            let mut last_sent: Option<Instant> = None;
            let _ = drain(File::from(reader), &stopped, |drained| {
                let Drained::Bytes(bytes) = drained else { return ControlFlow::Continue(()) };
                if send(rank, stream, bytes, pacing).is_err() {
                    return ControlFlow::Break(());
                }
                let is_burst = last_sent.is_some_and(|at| at.elapsed() < TIME_TO_GATHER);
                if is_burst && bytes.len() < LONGEST_FRAME {
                    thread::sleep(TIME_TO_GATHER);
                }
                last_sent = Some(Instant::now());
                ControlFlow::Continue(())
            });
        })?);
        Ok(writer)
    }
}

impl Drop for FramedOutput {
    fn drop(&mut self) {
        self.running = None;
        for thread in self.threads.drain(..) {
            let _ = thread.join();
        }
    }
}

/// Returns the master and the slave of a new pseudo-terminal with the settings of standard output.
fn terminal_like_stdout() -> io::Result<(OwnedFd, OwnedFd)> {
    let master = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC)?;
    grantpt(&master)?;
    unlockpt(&master)?;
    let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
    let slave = rustix::fs::open(ptsname(&master, Vec::new())?, flags, Mode::empty())?;
    tcsetattr(&slave, OptionalActions::Now, &tcgetattr(io::stdout())?)?;
    Ok((master, slave))
}

fn send(rank: u32, stream: Stream, bytes: &[u8], pacing: Pacing) -> io::Result<()> {
    let mut frames = Frame::split(rank, stream, bytes).peekable();
    let mut batch = Vec::with_capacity(PIPE_BUF);
    while frames.peek().is_some() {
        batch.clear();
        while batch.len() + LONGEST_FRAME <= PIPE_BUF
            && let Some(frame) = frames.next()
        {
            frame.encode(&mut batch);
        }
        let mut stderr = io::stderr().lock();
        if pacing == Pacing::OneWriteAtATime {
            // A pipe of one page is writable only when it is empty.
            retry_on_intr(|| poll(&mut [PollFd::new(&stderr, PollFlags::OUT)], None))?;
        }
        stderr.write_all(&batch)?;
    }
    Ok(())
}
