//! Sorts what comes through one pipe into whole lines for each rank and stream.

use std::collections::BTreeMap;
use std::ops::ControlFlow;

use super::{Echo, Frame, LONGEST_FRAME, Shared, Stream, Writer};

/// A longer line is logged in parts, so that output without line ends does not fill the memory.
const LONGEST_LINE: usize = 16 << 20;

/// Whose bytes they are. The launcher's own have no rank.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Source {
    rank: Option<u32>,
    stream: Stream,
}

pub(super) struct Pump<'a> {
    shared: &'a Shared,
    writer: Writer,
    stream: Stream,
    /// What a launcher has sent since its last newline.
    undecoded: Vec<u8>,
    /// What each source has printed since the end of its last line.
    unfinished: BTreeMap<Source, Vec<u8>>,
}

impl<'a> Pump<'a> {
    pub(super) fn new(shared: &'a Shared, writer: Writer, stream: Stream) -> Self {
        Self { shared, writer, stream, undecoded: Vec::new(), unfinished: BTreeMap::new() }
    }

    /// Breaks once a reader such as `head` has left; the command then finds its own pipe broken.
    /// Neither a full disk nor a terminal that is gone stops it.
    pub(super) fn take(&mut self, bytes: &[u8]) -> ControlFlow<()> {
        if let Writer::Rank(rank) = self.writer {
            return self.pass_on(Source { rank: Some(rank), stream: self.stream }, bytes);
        }
        let mut flow = ControlFlow::Continue(());
        for (source, bytes) in self.decode(bytes) {
            if self.pass_on(source, &bytes).is_break() {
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

    fn pass_on(&mut self, source: Source, bytes: &[u8]) -> ControlFlow<()> {
        // Progress bars end their lines with a carriage return.
        let line_end = bytes.iter().rposition(|byte| b"\r\n".contains(byte));
        let (whole, rest) = bytes.split_at(line_end.map_or(0, |last| last + 1));
        let unfinished = self.unfinished.entry(source).or_default();
        let mut lines = Vec::new();
        if !whole.is_empty() || unfinished.len() > LONGEST_LINE {
            lines = std::mem::take(unfinished);
            lines.extend(whole);
            self.shared.log().write(source.rank, &lines);
        }
        unfinished.extend(rest);
        match self.shared.echo {
            Echo::Never => ControlFlow::Continue(()),
            Echo::AtOnce => self.shared.own_streams.write(source.stream, bytes),
            Echo::Lines => self.shared.own_streams.write(source.stream, &lines),
        }
    }

    pub(super) fn finish(mut self) {
        let undecoded = std::mem::take(&mut self.undecoded);
        let _ = self.pass_on(Source { rank: None, stream: self.stream }, &undecoded);
        for (source, line) in std::mem::take(&mut self.unfinished) {
            if line.is_empty() {
                continue;
            }
            self.shared.log().write_at_end(source.rank, line.clone());
            if self.shared.echo == Echo::Lines {
                self.shared.own_streams.write_unfinished(source.stream, &line);
            }
        }
    }
}
