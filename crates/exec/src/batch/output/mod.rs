//! Carries what a command prints to its log, and to the terminal.
//!
//! Each stream gets a pipe and not the file: `echo > /dev/stderr` would empty that, a write that
//! fails would go unnoticed, and one stream's words would land inside another's numbers.

mod echo;
mod log;
mod pump;

use std::io::{self, PipeReader, PipeWriter};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread;
use std::time::Duration;

use echo::OwnStreams;
pub(crate) use log::LogWriter;
use pump::Pump;
use rankwise_supervisor::drain;
pub(crate) use rankwise_supervisor::frames::{Frame, LONGEST_FRAME, Stream};

/// Who writes into a pipe.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Writer {
    Rank(u32),
    /// A launcher, which prints its own messages and forwards the ranks' frames.
    Launcher,
}

/// How the output is also passed on to this process's own streams.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Echo {
    Never,
    /// Byte for byte and at once, as a wrapper around one process does.
    AtOnce,
    /// In whole lines, so that those of different ranks do not mix.
    Lines,
}

/// The pipes of one log.
pub(crate) struct Pumps {
    shared: Arc<Shared>,
    /// Closing it tells the pumps to take what is in their pipes, and end.
    running: PipeWriter,
    /// Nothing is sent: each pump holds a sender until it ends.
    alive: Sender<()>,
    ended: Receiver<()>,
}

struct Shared {
    log: Mutex<LogWriter>,
    echo: Echo,
    own_streams: OwnStreams,
    stopped: PipeReader,
}

impl Shared {
    fn log(&self) -> std::sync::MutexGuard<'_, LogWriter> {
        self.log.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// What became of the output.
pub(crate) struct Delivery {
    /// Where in the log the unfinished lines begin. An error means that the log is not whole.
    pub logged: io::Result<Option<u64>>,
    pub echo_failure: Option<String>,
}

impl Pumps {
    pub(crate) fn new(log: LogWriter, echo: Echo) -> io::Result<Self> {
        let (stopped, running) = io::pipe()?;
        let (alive, ended) = mpsc::channel();
        let shared =
            Shared { log: Mutex::new(log), echo, own_streams: OwnStreams::default(), stopped };
        Ok(Self { shared: shared.into(), running, alive, ended })
    }

    /// Returns a pipe for one of the command's streams.
    pub(crate) fn add(&self, writer: Writer, stream: Stream) -> io::Result<PipeWriter> {
        let (output, for_command) = io::pipe()?;
        let shared = Arc::clone(&self.shared);
        let alive = self.alive.clone();
        thread::Builder::new().spawn(move || {
            let mut pump = Pump::new(&shared, writer, stream);
            let drained = drain(output, &shared.stopped, |bytes| pump.take(bytes));
            pump.finish();
            if let Err(error) = drained {
                shared.log().fail(error);
            }
            drop(alive);
        })?;
        Ok(for_command)
    }

    /// Takes what is in the pipes, without waiting for a daemon that still holds one. Once the caller
    /// `gives_up`, it waits for no stalled reader either.
    pub(crate) fn finish(self, gives_up: impl Fn() -> bool) -> Delivery {
        let Self { shared, running, alive, ended } = self;
        drop((running, alive));
        while ended.recv_timeout(Duration::from_secs(1)) == Err(RecvTimeoutError::Timeout) {
            if gives_up() {
                shared.log().fail(io::Error::other("the output was not being read"));
                break;
            }
        }
        let logged = shared.log().finish();
        Delivery { logged, echo_failure: shared.own_streams.failure() }
    }
}
