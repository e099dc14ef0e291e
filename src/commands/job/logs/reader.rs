//! Copies the selected lines of one log, also while it grows.
//!
//! The log is opened anew for each copy. NFS has no inotify, and shows another host's writes only to
//! a file that was opened after them.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use anyhow::Context;
use rankwise_exec::JobRun;
use rankwise_record::{AttemptFolder, LogParts};

use super::{Selection, rank_count};

const BLOCK_BYTES: u64 = 64 << 10;

pub(super) struct LogReader {
    path: PathBuf,
    selection: Selection,
    /// The index of which rank printed what, if the selection needs it.
    ranks: Option<RankIndex>,
    /// The bytes before this have been copied or skipped. It is unknown until `--tail` is resolved.
    offset: Option<u64>,
    is_inside_line: bool,
}

struct RankIndex {
    task: u32,
    folder: AttemptFolder,
    parts: LogParts,
    /// The number of ranks, unless the command starts its own.
    count: Option<u32>,
}

impl LogReader {
    pub(super) fn of_attempt(run: &JobRun, task: u32, attempt: u32, selection: Selection) -> Self {
        let folder = run.record.attempt(task, attempt);
        let reader = Self::of_file(folder.log(), selection);
        let ranks = (selection.rank.is_some() || selection.has_labels).then(|| RankIndex {
            task,
            parts: folder.log_parts(),
            folder,
            count: rank_count(run, task),
        });
        Self { ranks, ..reader }
    }

    pub(super) fn of_file(path: PathBuf, selection: Selection) -> Self {
        Self { path, selection, ranks: None, offset: None, is_inside_line: false }
    }

    /// Returns the log's length now, which is 0 before it has been created.
    pub(super) fn length(&self) -> anyhow::Result<u64> {
        match File::open(&self.path).and_then(|log| log.metadata()) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(0),
            log => Ok(log.with_context(|| self.path.display().to_string())?.len()),
        }
    }

    pub(super) fn copy_until(&mut self, end: u64, out: &mut impl Write) -> anyhow::Result<()> {
        if end <= self.offset.unwrap_or(0) {
            self.offset.get_or_insert(0);
            return Ok(());
        }
        let log = File::open(&self.path).with_context(|| self.path.display().to_string())?;
        let start = match (self.offset, self.selection.tail) {
            (Some(offset), _) => offset,
            (None, Some(lines)) => {
                start_of_tail(&log, &self.selected_parts(end)?, lines)?.unwrap_or(end)
            }
            (None, None) => 0,
        };
        self.offset = Some(end);
        let Self { ranks, selection, is_inside_line, .. } = self;
        let mut log = BufReader::with_capacity(BLOCK_BYTES as usize, log);
        let mut position = 0;
        let copy = |rank: Option<u32>, part: Range<u64>| {
            let part = part.start.max(start)..part.end;
            if part.is_empty() {
                return Ok(());
            }
            // The parts of ranks that take turns are short, so the buffer is kept.
            log.seek_relative((part.start - position).cast_signed())?;
            position = part.end;
            let label = rank.filter(|_| selection.has_labels);
            copy_lines(&mut (&mut log).take(part.end - part.start), label, is_inside_line, out)
        };
        match ranks {
            Some(ranks) => ranks.read_until(end, selection.rank, copy),
            None => Ok({ copy }(None, start..end)?),
        }
    }

    fn selected_parts(&self, end: u64) -> anyhow::Result<Vec<Range<u64>>> {
        let Some(ranks) = self.ranks.as_ref().filter(|_| self.selection.rank.is_some()) else {
            return Ok(Vec::from_iter(Some(0..end)));
        };
        let mut from_start =
            RankIndex { parts: ranks.folder.log_parts(), folder: ranks.folder.clone(), ..*ranks };
        let mut parts = Vec::new();
        from_start.read_until(end, self.selection.rank, |_, part| {
            parts.push(part);
            Ok(())
        })?;
        Ok(parts)
    }
}

impl RankIndex {
    /// Calls `each` for the next parts of the rank that is `wanted`, or of all ranks.
    fn read_until(
        &mut self,
        end: u64,
        wanted: Option<u32>,
        mut each: impl FnMut(Option<u32>, Range<u64>) -> io::Result<()>,
    ) -> anyhow::Result<()> {
        let only_rank = (self.count == Some(1)).then_some(0);
        // Before the launch, the log has only what the job's modules have printed.
        let has_launched = || self.folder.read().is_ok_and(|it| it.invocation.is_some());
        anyhow::ensure!(
            wanted.is_none() || only_rank.is_some() || self.parts.has_ranks() || !has_launched(),
            "the record of task {} does not say which rank printed each line. Leave out --rank.",
            self.task
        );
        Ok(self.parts.read_until(end, |rank, part| match rank.or(only_rank) {
            rank if wanted.is_none() || rank == wanted => each(rank, part),
            _ => Ok(()),
        })?)
    }
}

fn copy_lines(
    lines: &mut impl BufRead,
    label: Option<u32>,
    is_inside_line: &mut bool,
    out: &mut impl Write,
) -> io::Result<()> {
    loop {
        let block = lines.fill_buf()?;
        let Some(&last_byte) = block.last() else { return Ok(()) };
        match label {
            None => out.write_all(block)?,
            Some(rank) => {
                for line in block.split_inclusive(|&byte| byte == b'\n') {
                    if !std::mem::take(is_inside_line) {
                        write!(out, "{rank}: ")?;
                    }
                    out.write_all(line)?;
                }
            }
        }
        *is_inside_line = last_byte != b'\n';
        let length = block.len();
        lines.consume(length);
    }
}

/// Returns the offset from which `parts` have their last `lines`, reading only those. Returns `None`
/// if no line is wanted.
fn start_of_tail(log: &File, parts: &[Range<u64>], mut lines: u64) -> io::Result<Option<u64>> {
    let Some(last) = parts.last().filter(|_| lines > 0) else { return Ok(None) };
    let mut block = Vec::new();
    for part in parts.iter().rev() {
        // The newline at the very end starts no further line.
        let mut end = part.end - u64::from(part == last);
        while end > part.start {
            let start = end.saturating_sub(BLOCK_BYTES).max(part.start);
            block.resize((end - start) as usize, 0);
            log.read_exact_at(&mut block, start)?;
            for newline in memchr::memrchr_iter(b'\n', &block) {
                lines -= 1;
                if lines == 0 {
                    return Ok(Some(start + newline as u64 + 1));
                }
            }
            end = start;
        }
    }
    Ok(Some(0))
}
