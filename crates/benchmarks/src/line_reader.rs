//! Reads a user's file of numbers line by line, with errors that name the line.

use std::fmt::Display;
use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use std::str::FromStr;

use encoding_rs_io::DecodeReaderBytesBuilder;

use crate::failure::{Failure, Result};

const MAX_LINE_BYTES: u64 = 64 << 20;

pub(crate) struct LineReader {
    path: PathBuf,
    advice: &'static str,
    text: Box<dyn BufRead>,
    pub number: usize,
    pub line: String,
}

impl LineReader {
    pub(crate) fn open(path: &Path, advice: &'static str) -> Result<Self> {
        let problem = |error: std::io::Error| Failure::BadFile {
            path: path.to_owned(),
            problem: format!("the file cannot be opened: {error}"),
            advice,
        };
        Ok(Self { path: path.to_owned(), advice, ..Self::new(File::open(path).map_err(problem)?) })
    }

    pub(crate) fn new(file: impl Read + 'static) -> Self {
        let text = DecodeReaderBytesBuilder::new()
            .encoding(Some(encoding_rs::UTF_8))
            .bom_override(true)
            .build(file);
        Self {
            path: PathBuf::new(),
            advice: "",
            text: Box::new(BufReader::new(text)),
            number: 0,
            line: String::new(),
        }
    }

    /// Reads the next line, or returns `false` at the end of the file. An error then names the
    /// missing line.
    pub(crate) fn advance(&mut self) -> Result<bool> {
        self.line.clear();
        self.number += 1;
        match (&mut self.text).take(MAX_LINE_BYTES).read_line(&mut self.line) {
            Err(error) => Err(self.error(format!("cannot be read: {error}"))),
            Ok(len) if len as u64 == MAX_LINE_BYTES => Err(self.error("is longer than 64 MiB")),
            Ok(_) if self.line.trim_end().contains('\r') => {
                Err(self.error("contains a bare carriage return; lines must end in LF or CR LF"))
            }
            Ok(len) => Ok(len > 0),
        }
    }

    /// Reads the next line that is not a comment. Blank lines are skipped unless `keeps_blank` is
    /// set.
    pub(crate) fn advance_to_data(&mut self, keeps_blank: bool) -> Result<bool> {
        while self.advance()? {
            if self.line.trim().chars().next().map_or(keeps_blank, |first| first != '%') {
                return Ok(true);
            }
        }
        Ok(false)
    }

    pub(crate) fn error(&self, what: impl Display) -> Failure {
        self.error_at(self.number, what)
    }

    pub(crate) fn error_at(&self, number: usize, what: impl Display) -> Failure {
        Failure::BadFile {
            path: self.path.clone(),
            problem: format!("line {number} {what}"),
            advice: self.advice,
        }
    }

    pub(crate) fn parse<T: FromStr>(&self, token: Option<&str>, what: &str) -> Result<T> {
        let token = token.ok_or_else(|| self.error(format!("lacks {what}")))?;
        token.parse().map_err(|_| {
            self.error(format!("has {:?} where {what} should be", format!("{token:.40}")))
        })
    }

    /// Parses an index that counts from 1, and returns it counted from 0.
    pub(crate) fn index(&self, token: Option<&str>, what: &str, count: u64) -> Result<u32> {
        let number: u64 = self.parse(token, what)?;
        if !(1..=count).contains(&number) {
            return Err(
                self.error(format!("has {number} as {what}, which must be from 1 to {count}"))
            );
        }
        Ok(number as u32 - 1)
    }

    /// Refuses a header whose `counts` are too large for 32-bit indices or for the `available`
    /// bytes.
    pub(crate) fn check_counts(
        &self,
        counts: &[u64],
        bytes_each: u64,
        available: u64,
    ) -> Result<()> {
        let needed = counts
            .iter()
            .fold(0u64, |sum, &count| sum.saturating_add(count.saturating_mul(bytes_each)));
        if counts.iter().any(|&count| count > i32::MAX as u64) {
            Err(self.error("declares a size above the limit of 2^31 - 1"))
        } else if needed > available {
            let [needed, available] = [needed, available].map(bytesize::ByteSize);
            Err(self.error(format!(
                "declares a size that needs {needed} of memory, and only {available} is available"
            )))
        } else {
            Ok(())
        }
    }
}
