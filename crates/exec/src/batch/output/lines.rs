//! Sorts what comes through one pipe into whole lines for each rank and stream.

use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::sync::{Mutex, MutexGuard, PoisonError};

use rankwise_supervisor::frames::{Frame, LONGEST_FRAME, Stream};

use super::echo::{Echo, OwnStreams};
use super::log::LogWriter;

/// A longer line is logged in parts, so that output without line ends does not fill the memory.
const MAX_LINE_BYTES: usize = 16 << 20;
/// A prompt ends with one of these, as `(Pdb)` and `Overwrite?` do.
const PROMPT_ENDS: &[u8] = b":?>)]$";

/// The process that writes into a pipe.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Writer {
    Rank(u32),
    /// A launcher, which prints its own messages and forwards the ranks' frames.
    Launcher,
}

/// The log and this process's streams, which all pipes of one command share.
pub(super) struct Destinations {
    log: Mutex<LogWriter>,
    echo: Echo,
    pub own_streams: OwnStreams,
}

impl Destinations {
    pub(super) fn new(log: LogWriter, echo: Echo) -> Self {
        Self { log: Mutex::new(log), echo, own_streams: OwnStreams::default() }
    }

    pub(super) fn log(&self) -> MutexGuard<'_, LogWriter> {
        self.log.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The origin of some output. The launcher's own messages have no rank.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Source {
    rank: Option<u32>,
    stream: Stream,
}

pub(super) struct LineAssembler<'a> {
    destinations: &'a Destinations,
    writer: Writer,
    stream: Stream,
    /// The bytes that a launcher has sent since its last newline.
    undecoded: Vec<u8>,
    /// The bytes that each source has printed since the end of its last line.
    unfinished: BTreeMap<Source, Vec<u8>>,
}

impl<'a> LineAssembler<'a> {
    pub(super) fn new(destinations: &'a Destinations, writer: Writer, stream: Stream) -> Self {
        Self { destinations, writer, stream, undecoded: Vec::new(), unfinished: BTreeMap::new() }
    }

    /// Takes the next bytes from the pipe. This breaks once a reader such as `head` has left, so that
    /// the command gets a broken pipe too. A full disk or a closed terminal does not break it.
    pub(super) fn push(&mut self, bytes: &[u8]) -> ControlFlow<()> {
        if let Writer::Rank(rank) = self.writer {
            return self.write(Source { rank: Some(rank), stream: self.stream }, bytes);
        }
        let mut flow = ControlFlow::Continue(());
        for (source, bytes) in self.decode(bytes) {
            if self.write(source, &bytes).is_break() {
                flow = ControlFlow::Break(());
            }
        }
        flow
    }

    /// Unpacks the whole frames, and joins those that follow each other from one source.
    fn decode(&mut self, bytes: &[u8]) -> Vec<(Source, Vec<u8>)> {
        let launcher = Source { rank: None, stream: self.stream };
        let mut runs: Vec<(Source, Vec<u8>)> = Vec::new();
        let mut add = |source, bytes: &[u8]| match runs.last_mut() {
            _ if bytes.is_empty() => {}
            Some((last, run)) if *last == source => run.extend(bytes),
            _ => runs.push((source, bytes.to_vec())),
        };
        self.undecoded.extend(bytes);
        let mut decoded = 0;
        for line in self.undecoded.split_inclusive(|&byte| byte == b'\n') {
            if let Some((before, Frame { rank, stream, payload, ends_line })) = Frame::decode(line)
            {
                let source = Source { rank: Some(rank), stream };
                add(launcher, before);
                add(source, payload);
                add(source, if ends_line { b"\n" } else { b"" });
                decoded += line.len();
            } else {
                // The end of a line that has no newline yet may be the start of a frame.
                let kept = if line.ends_with(b"\n") { 0 } else { LONGEST_FRAME.min(line.len()) };
                add(launcher, &line[..line.len() - kept]);
                decoded += line.len() - kept;
            }
        }
        self.undecoded.drain(..decoded);
        runs
    }

    fn write(&mut self, source: Source, bytes: &[u8]) -> ControlFlow<()> {
        // Progress bars end their lines with a carriage return.
        let line_end = bytes.iter().rposition(|byte| b"\r\n".contains(byte));
        let (whole, rest) = bytes.split_at(line_end.map_or(0, |last| last + 1));
        let unfinished = self.unfinished.entry(source).or_default();
        let mut lines = Vec::new();
        if !whole.is_empty() || unfinished.len() > MAX_LINE_BYTES {
            lines = std::mem::take(unfinished);
            lines.extend(whole);
            self.destinations.log().write(source.rank, &lines);
        }
        unfinished.extend(rest);
        match self.destinations.echo {
            Echo::Never => ControlFlow::Continue(()),
            Echo::Bytes => self.destinations.own_streams.write(source.stream, bytes),
            Echo::Lines | Echo::LinesAndPrompts => {
                self.destinations.own_streams.write(source.stream, &lines)
            }
        }
    }

    /// The user must see that a rank waits for an answer, although its prompt ends no line.
    pub(super) fn show_prompts(&mut self) {
        if self.destinations.echo != Echo::LinesAndPrompts {
            return;
        }
        for (source, line) in &mut self.unfinished {
            if line.trim_ascii_end().last().is_some_and(|last| PROMPT_ENDS.contains(last)) {
                let prompt = std::mem::take(line);
                self.destinations.log().write(source.rank, &prompt);
                let _ = self.destinations.own_streams.write(source.stream, &prompt);
            }
        }
    }

    pub(super) fn finish(mut self) {
        let undecoded = std::mem::take(&mut self.undecoded);
        let _ = self.write(Source { rank: None, stream: self.stream }, &undecoded);
        for (source, line) in std::mem::take(&mut self.unfinished) {
            if line.is_empty() {
                continue;
            }
            self.destinations.log().write_at_end(source.rank, line.clone());
            if matches!(self.destinations.echo, Echo::Lines | Echo::LinesAndPrompts) {
                self.destinations.own_streams.write_unfinished(source.stream, &line);
            }
        }
    }
}
