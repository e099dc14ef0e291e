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
    /// A parent has reported that the process has exited, so the later lines are not the process's own.
    has_exited: bool,
}

/// What a line says about the error that follows it.
#[derive(Default)]
struct PrecedingLine {
    is_linked: bool,
    is_ignored: bool,
    is_in_other_thread: bool,
    rank: Option<u32>,
}

/// If the lines are those of several ranks, one rank's lost connection can follow another's real error.
pub(crate) fn last_error(mut lines: &[Line], is_of_several_ranks: bool) -> Option<LastError> {
    let mut last: Option<LastError> = None;
    let mut preceding = PrecedingLine::default();
    while let Some(line) = lines.first() {
        let traceback = python::traceback(lines);
        let is_traceback = traceback.is_some();
        let found =
            traceback.or_else(|| python::fatal_signal(lines)).or_else(|| native::error(lines));
        let Some((mut error, length)) = found else {
            preceding.note(line);
            if let Some(last) = &mut last {
                last.note(line);
            }
            lines = &lines[1..];
            continue;
        };
        let PrecedingLine { is_linked, is_ignored, is_in_other_thread, rank } =
            std::mem::take(&mut preceding);
        if let Some(rank) = rank {
            error.rank = Some(rank);
            error.is_fatal = true;
        }
        let is_linked = is_linked || line.text.starts_with("Original Traceback");
        let is_secondary = is_in_other_thread || is_of_several_ranks && error.kind.is_follow_on();
        let next = LastError { error, position: line.position, lines_after: 0, has_exited: false };
        lines = &lines[length..];
        if is_ignored || python::is_interruption(&next.error) {
            continue;
        }
        last = match last.take_if(|earlier| earlier.is_recent()) {
            Some(earlier) if python::reports_failed_child(&next.error) => {
                Some(LastError { has_exited: true, ..earlier })
            }
            Some(earlier) if is_linked => Some(earlier.chained_with(next)),
            Some(earlier) if is_secondary => Some(earlier),
            Some(earlier) => Some(earlier.followed_by(next, is_traceback)),
            None if python::is_from_launcher(&next.error) => last,
            None => Some(next),
        };
    }
    last.filter(|last| last.error.is_fatal || last.is_recent())
}

impl PrecedingLine {
    fn note(&mut self, line: &Line) {
        self.is_linked = python::links_tracebacks(line);
        self.is_ignored = line.text.starts_with("Exception ignored");
        self.is_in_other_thread = line.text.starts_with("Exception in thread");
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
        // Weights & Biases prints a long summary as a program exits, also after an exception.
        let is_after_end = self.has_exited || line.text.starts_with("wandb:");
        if !(takes_frames && self.error.backtrace.add(&line.text) || is_after_end) {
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
