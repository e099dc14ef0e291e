//! Reads what a script adds to one of its output files. The script itself writes to the file, as it
//! does under sbatch, so no reader can ever hold it up.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

const BLOCK_BYTES: usize = 64 << 10;

pub(super) struct GrowingFile {
    file: File,
    /// The path under which the file was found.
    pub path: PathBuf,
    /// The bytes before this have been copied or skipped.
    offset: u64,
}

/// How much of a file's new bytes to copy.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Extent {
    /// An unfinished line is left for later, so that another file's lines do not cut it.
    WholeLines,
    All,
}

impl GrowingFile {
    /// Opens the regular file behind `stream` for reading, at its present end.
    pub(super) fn behind(stream: impl AsFd) -> Option<Self> {
        let link = PathBuf::from(format!("/proc/self/fd/{}", stream.as_fd().as_raw_fd()));
        // Opening a pipe or a terminal would take its data away.
        let length = link.metadata().ok().filter(|it| it.is_file())?.len();
        Some(Self { file: File::open(&link).ok()?, path: link.read_link().ok()?, offset: length })
    }

    /// Copies at most `limit` new bytes, and returns their number.
    pub(super) fn copy_new(
        &mut self,
        out: &mut impl Write,
        extent: Extent,
        limit: u64,
    ) -> io::Result<u64> {
        let end = self.length()?.min(self.offset.saturating_add(limit));
        let start = self.offset;
        let mut block = Vec::new();
        while self.offset < end {
            block.resize((end - self.offset).min(BLOCK_BYTES as u64) as usize, 0);
            self.file.read_exact_at(&mut block, self.offset)?;
            if extent == Extent::WholeLines {
                // A progress bar ends its lines with a carriage return.
                match memchr::memrchr2(b'\n', b'\r', &block) {
                    Some(last) => block.truncate(last + 1),
                    None if block.len() < BLOCK_BYTES => break,
                    None => {}
                }
            }
            out.write_all(&block)?;
            self.offset += block.len() as u64;
        }
        Ok(self.offset - start)
    }

    /// Returns the number of bytes that have not been copied or skipped.
    pub(super) fn backlog(&mut self) -> io::Result<u64> {
        Ok(self.length()? - self.offset)
    }

    /// Skips all but the last `kept` bytes of the backlog.
    pub(super) fn skip_to_last(&mut self, kept: u64) -> io::Result<()> {
        self.offset += self.backlog()?.saturating_sub(kept);
        Ok(())
    }

    /// A file that the script has emptied is read from its start again.
    fn length(&mut self) -> io::Result<u64> {
        let length = self.file.metadata()?.len();
        if length < self.offset {
            self.offset = 0;
        }
        Ok(length)
    }
}

pub(super) fn is_same_file(a: impl AsFd, b: impl AsFd) -> bool {
    let identity = |fd| rustix::fs::fstat(fd).ok().map(|it| (it.st_dev, it.st_ino));
    identity(a.as_fd()) == identity(b.as_fd())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_new_and_whole_lines_are_copied_until_the_end() {
        let mut file = tempfile::tempfile().unwrap();
        writeln!(file, "an earlier job").unwrap();
        let mut growing = GrowingFile::behind(&file).unwrap();
        let mut copied = Vec::new();
        write!(file, "one\ntw").unwrap();
        assert_eq!(growing.copy_new(&mut copied, Extent::WholeLines, u64::MAX).unwrap(), 4);
        write!(file, "o\nthree").unwrap();
        growing.copy_new(&mut copied, Extent::All, u64::MAX).unwrap();
        assert_eq!(copied, b"one\ntwo\nthree");
    }
}
