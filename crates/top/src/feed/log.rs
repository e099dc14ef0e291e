//! Follows the end of a task's log.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::time::Duration;

use anstream::adapter::strip_str;
use rankwise_record::AttemptFolder;

use super::Outlet;

const PAUSE: Duration = Duration::from_secs(1);
/// However fast a log grows, no more than this is read of it at a time, or kept.
const TAIL_BYTES: u64 = 64 << 10;
const TAB_WIDTH: usize = 8;

/// The last lines of a log, or why they cannot be read.
pub(crate) type LogTail = Result<Vec<String>, String>;

pub(crate) fn follow_log(folder: &AttemptFolder, outlet: &Outlet<LogTail>) {
    let mut tail = Tail::default();
    let mut is_shown = false;
    loop {
        match tail.read_new(&folder.log()) {
            Ok(false) if is_shown => {}
            Ok(_) => {
                outlet.send(Ok(tail.lines()));
                is_shown = true;
            }
            Err(error) => {
                outlet.send(Err(explain(&error)));
                is_shown = false;
            }
        }
        if !outlet.is_wanted_after(PAUSE) {
            return;
        }
    }
}

fn explain(error: &io::Error) -> String {
    match error.kind() {
        ErrorKind::PermissionDenied => "Only the job's owner may read this log.".to_owned(),
        ErrorKind::NotFound => "There is no log.".to_owned(),
        _ => format!("The log cannot be read: {error}"),
    }
}

#[derive(Default)]
struct Tail {
    bytes: Vec<u8>,
    /// The offset in the log at which `bytes` end.
    end: u64,
}

impl Tail {
    /// Returns whether the log has changed. It is opened anew, which makes NFS look at it again.
    fn read_new(&mut self, path: &Path) -> io::Result<bool> {
        let log = File::open(path)?;
        let length = log.metadata()?.len();
        if length == self.end {
            return Ok(false);
        }
        let start = length.saturating_sub(TAIL_BYTES);
        if !(start..length).contains(&self.end) {
            *self = Self { bytes: Vec::new(), end: start };
        }
        let mut new = vec![0; (length - self.end) as usize];
        log.read_exact_at(&mut new, self.end)?;
        self.bytes.extend(new);
        self.bytes.drain(..self.bytes.len().saturating_sub(TAIL_BYTES as usize));
        self.end = length;
        Ok(true)
    }

    fn lines(&self) -> Vec<String> {
        let text = String::from_utf8_lossy(&self.bytes);
        let is_first_line_cut = self.end > self.bytes.len() as u64 && text.lines().nth(1).is_some();
        text.lines().skip(is_first_line_cut.into()).map(as_on_a_terminal).collect()
    }
}

/// Keeps the last state of a progress bar, removes colours and other escape sequences, and expands tabs.
fn as_on_a_terminal(line: &str) -> String {
    let last_state = line.rsplit('\r').find(|state| !state.trim().is_empty()).unwrap_or_default();
    let mut shown = String::new();
    let mut column = 0;
    for character in strip_str(last_state).flat_map(str::chars) {
        let (character, count) = match character {
            '\t' => (' ', TAB_WIDTH - column % TAB_WIDTH),
            other => (other, 1),
        };
        shown.extend(std::iter::repeat_n(character, count));
        column += count;
    }
    shown
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn a_line_is_what_a_terminal_would_leave_of_it() {
        assert_eq!(as_on_a_terminal(" 10%|#\r 20%|##\r"), " 20%|##");
        assert_eq!(as_on_a_terminal("\x1b[31mloss\x1b[0m\t1\x1b]0;title\x07"), "loss    1");
    }

    #[test]
    fn only_the_end_of_a_large_log_is_kept_and_a_truncated_log_starts_afresh() {
        let mut log = tempfile::NamedTempFile::new().unwrap();
        let mut tail = Tail::default();
        log.write_all("step 1\n".repeat(100_000).as_bytes()).unwrap();
        assert!(tail.read_new(log.path()).unwrap());
        assert!(!tail.read_new(log.path()).unwrap());
        log.write_all(b"done").unwrap();
        assert!(tail.read_new(log.path()).unwrap());
        assert_eq!(tail.bytes.len() as u64, TAIL_BYTES);
        let mut lines = tail.lines();
        lines.dedup();
        assert_eq!(lines, ["step 1", "done"]);

        std::fs::write(log.path(), "anew\n").unwrap();
        assert!(tail.read_new(log.path()).unwrap());
        assert_eq!(tail.lines(), ["anew"]);
    }
}
