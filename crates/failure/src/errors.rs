//! Finds the error with which one rank's output ends.

use regex::regex;

use crate::output::Line;
use crate::printed_error::PrintedError;
use crate::{native, python};

/// A program that has printed more lines than this after an error has got over it.
const MAX_LINES_AFTER: usize = 60;
/// An error explains an abort, or a further ERROR line, that follows within this many lines.
const MAX_LINES_BETWEEN: usize = 8;

pub(crate) struct LastError {
    pub error: PrintedError,
    /// The error's position among the lines of all ranks.
    pub position: usize,
    /// The number of the rank's other lines since the error and its backtrace.
    lines_after: usize,
}

/// What the lines since the last error have said about the next one.
#[derive(Default)]
struct Preface {
    is_linked: bool,
    is_ignored: bool,
    rank: Option<u32>,
}

pub(crate) fn last_error(mut lines: &[Line]) -> Option<LastError> {
    let mut last: Option<LastError> = None;
    let mut preface = Preface::default();
    while let Some(line) = lines.first() {
        let traceback = python::traceback(lines);
        let is_traceback = traceback.is_some();
        let found =
            traceback.or_else(|| python::fatal_signal(lines)).or_else(|| native::error(lines));
        let Some((mut error, length)) = found else {
            preface.note(line);
            if let Some(last) = &mut last {
                last.note(line);
            }
            lines = &lines[1..];
            continue;
        };
        let Preface { is_linked, is_ignored, rank } = std::mem::take(&mut preface);
        if let Some(rank) = rank {
            error.rank = Some(rank);
            error.is_fatal = true;
        }
        let is_linked = is_linked || line.text.starts_with("Original Traceback");
        let next = LastError { error, position: line.position, lines_after: 0 };
        if !is_ignored && !python::is_relayed(&next.error) {
            last = Some(match last.filter(LastError::is_recent) {
                Some(earlier) if is_linked => earlier.chained_with(next),
                Some(earlier) => earlier.followed_by(next, is_traceback),
                None => next,
            });
        }
        lines = &lines[length..];
    }
    last.filter(|last| last.error.is_fatal || last.is_recent())
}

impl Preface {
    fn note(&mut self, line: &Line) {
        self.is_linked = python::links_tracebacks(line);
        self.is_ignored = line.text.starts_with("Exception ignored");
        let spawned = regex!(r"^-- Process (\d+) terminated with").captures(&line.text);
        self.rank = spawned.and_then(|it| it[1].parse().ok());
    }
}

impl LastError {
    fn is_recent(&self) -> bool {
        self.lines_after <= MAX_LINES_AFTER
    }

    fn note(&mut self, line: &Line) {
        let takes_frames = self.error.is_fatal && self.is_recent();
        if !(takes_frames && self.error.backtrace.add(&line.text)) {
            self.lines_after += 1;
        }
    }

    /// Of two exceptions that Python has chained, the later counts, unless the cleanup after the
    /// first has merely lost its peers.
    fn chained_with(self, mut next: Self) -> Self {
        if next.error.kind.is_follow_on() {
            return Self { lines_after: 0, ..self };
        }
        next.error.location = next.error.location.or(self.error.location);
        next.error.rank = next.error.rank.or(self.error.rank);
        next.error.is_fatal |= self.error.is_fatal;
        next
    }

    fn followed_by(mut self, next: Self, is_traceback: bool) -> Self {
        let is_close = self.lines_after <= MAX_LINES_BETWEEN;
        if next.error.is_abort && (is_close || self.error.is_fatal) {
            self.error.is_fatal = true;
            self.error.rank = self.error.rank.or(next.error.rank);
            if self.error.backtrace.is_empty() {
                self.error.location = self.error.location.or(next.error.location);
            }
            return Self { lines_after: 0, ..self };
        }
        // The first of several lines about one error says most.
        let adds_nothing = !next.error.is_fatal && !is_traceback && !next.error.kind.is_follow_on();
        if self.error.is_fatal || is_close && adds_nothing { self } else { next }
    }
}
