//! Passes a command's output on to this process's own streams.

use std::io::{self, ErrorKind, Write};
use std::ops::ControlFlow;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::{Mutex, OnceLock, PoisonError};

use rankwise_supervisor::frames::Stream;

/// The way in which a command's output is also written to this process's own streams.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Echo {
    Never,
    /// Each byte is written at once, as a wrapper around one process would do.
    Bytes,
    /// Only whole lines are written, so that those of different ranks do not mix.
    Lines,
    /// A prompt is written too, once its rank has paused, since the user can answer it.
    LinesAndPrompts,
}

/// The state of this process's streams, which all pipes share.
#[derive(Default)]
pub(super) struct OwnStreams {
    stdout: Mutex<State>,
    stderr: Mutex<State>,
    /// The first failed write. A reader that has left, as `head` does, is no error.
    error: OnceLock<String>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
enum State {
    #[default]
    Open,
    /// The stream ends with a line that its rank has not finished.
    InsideLine,
    ReaderHasLeft,
    Failed,
}

impl OwnStreams {
    /// Writes `bytes`, and breaks once a reader such as `head` has left.
    pub(super) fn write(&self, stream: Stream, bytes: &[u8]) -> ControlFlow<()> {
        self.write_and_become(State::Open, stream, bytes)
    }

    /// Writes the last bytes of a rank, which no newline ends. On standard output they may be binary
    /// data, so they get a newline only if more output follows them.
    pub(super) fn write_unfinished(&self, stream: Stream, line: &[u8]) {
        let _ = if stream == Stream::Stderr || are_streams_one_file() {
            self.write(stream, &[line, b"\n"].concat())
        } else {
            self.write_and_become(State::InsideLine, stream, line)
        };
    }

    fn write_and_become(&self, next: State, stream: Stream, bytes: &[u8]) -> ControlFlow<()> {
        let (state, name, out): (_, _, &mut dyn Write) = match stream {
            Stream::Stdout => (&self.stdout, "standard output", &mut io::stdout()),
            Stream::Stderr => (&self.stderr, "standard error", &mut io::stderr()),
        };
        let mut state = state.lock().unwrap_or_else(PoisonError::into_inner);
        if !bytes.is_empty() && matches!(*state, State::Open | State::InsideLine) {
            let separator: &[u8] = if *state == State::InsideLine { b"\n" } else { b"" };
            let written = out.write_all(separator).and_then(|()| out.write_all(bytes));
            *state = match written.and_then(|()| out.flush()) {
                Ok(()) => next,
                Err(error) if error.kind() == ErrorKind::BrokenPipe => State::ReaderHasLeft,
                Err(error) => {
                    self.error.get_or_init(|| format!("cannot write to {name}: {error}"));
                    State::Failed
                }
            };
        }
        match *state {
            State::ReaderHasLeft if !bytes.is_empty() => ControlFlow::Break(()),
            _ => ControlFlow::Continue(()),
        }
    }

    pub(super) fn error(&self) -> Option<String> {
        self.error.get().cloned()
    }
}

/// Returns whether both streams lead to one terminal, pipe or file.
fn are_streams_one_file() -> bool {
    let identity =
        |stream: BorrowedFd| rustix::fs::fstat(stream).map(|file| (file.st_dev, file.st_ino));
    identity(io::stdout().as_fd()) == identity(io::stderr().as_fd())
}
