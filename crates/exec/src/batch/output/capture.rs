//! Reads each of a command's pipes on a thread of its own.

use std::io::{self, PipeReader, PipeWriter};
use std::ops::ControlFlow;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread;
use std::time::Duration;

use rankwise_supervisor::frames::Stream;
use rankwise_supervisor::{Drained, drain};

use super::echo::Echo;
use super::lines::{Destinations, LineAssembler, Writer};
use super::log::LogWriter;

const PUBLISH_INTERVAL: Duration = Duration::from_secs(2);

/// The pipes that lead into one log.
pub(crate) struct OutputCapture {
    destinations: Arc<Destinations>,
    /// Closing this pipe tells the threads to take what is in their pipes, and end.
    stop_writer: PipeWriter,
    stop_reader: Arc<PipeReader>,
    /// Nothing is sent on this channel. Each thread holds a sender until it ends.
    alive: Sender<()>,
    all_ended: Receiver<()>,
    /// Dropping this ends the thread that publishes the log.
    publishing: Option<Sender<()>>,
}

pub(crate) struct CapturedOutput {
    /// The offset of the log's unfinished lines, if it has any, or the reason why it is incomplete.
    pub unfinished_lines_from: io::Result<Option<u64>>,
    pub echo_error: Option<String>,
}

impl OutputCapture {
    pub(crate) fn new(log: LogWriter, echo: Echo) -> io::Result<Self> {
        let (stop_reader, stop_writer) = io::pipe()?;
        let (alive, all_ended) = mpsc::channel();
        let destinations = Arc::new(Destinations::new(log, echo));
        Ok(Self {
            destinations,
            stop_writer,
            stop_reader: stop_reader.into(),
            alive,
            all_ended,
            publishing: None,
        })
    }

    /// Lets `rankwise logs` on another host see the new lines soon. NFS keeps them on this node for
    /// up to 30 s, unless a descriptor of the file is closed. Elsewhere, closing one costs nothing.
    pub(crate) fn publish_regularly(&mut self) -> io::Result<()> {
        let destinations = Arc::downgrade(&self.destinations);
        let (publishing, finished) = mpsc::channel();
        self.publishing = Some(publishing);
        let publish = move || {
            while finished.recv_timeout(PUBLISH_INTERVAL) == Err(RecvTimeoutError::Timeout) {
                // The files are closed outside the lock, since NFS flushes them then.
                let files = destinations.upgrade().map(|it| it.log().duplicate_files());
                drop(files);
            }
        };
        thread::Builder::new().spawn(publish).map(drop)
    }

    /// Returns a pipe for one of the command's streams.
    pub(crate) fn pipe(&self, writer: Writer, stream: Stream) -> io::Result<PipeWriter> {
        let (output, for_command) = io::pipe()?;
        let destinations = Arc::clone(&self.destinations);
        let stop = Arc::clone(&self.stop_reader);
        let alive = self.alive.clone();
        thread::Builder::new().spawn(move || {
            let mut lines = LineAssembler::new(&destinations, writer, stream);
            let drained = drain(output, &stop, |drained| match drained {
                Drained::Bytes(bytes) => lines.push(bytes),
                Drained::Pause => {
                    lines.show_prompts();
                    ControlFlow::Continue(())
                }
            });
            lines.finish();
            if let Err(error) = drained {
                destinations.log().fail(error);
            }
            drop(alive);
        })?;
        Ok(for_command)
    }

    /// Takes what is in the pipes, without waiting for a daemon that still holds one. Once
    /// `is_cancelled` holds, this does not wait for a stalled reader of the echo either.
    pub(crate) fn finish(self, is_cancelled: impl Fn() -> bool) -> CapturedOutput {
        let Self { destinations, stop_writer, alive, all_ended, .. } = self;
        drop((stop_writer, alive));
        while all_ended.recv_timeout(Duration::from_secs(1)) == Err(RecvTimeoutError::Timeout) {
            if is_cancelled() {
                destinations.log().fail(io::Error::other("rankwise's output was not being read"));
                break;
            }
        }
        let unfinished_lines_from = destinations.log().finish();
        CapturedOutput { unfinished_lines_from, echo_error: destinations.own_streams.error() }
    }
}
