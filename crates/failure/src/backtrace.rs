//! The backtraces that the handlers of Open MPI, UCX and Fortran's runtimes print.

use std::path::PathBuf;

use rankwise_model::profile::{Frame, innermost_user_frame};
use rankwise_profiler::PrintedAddress;
use regex::regex;

use crate::printed_error::location;

/// Returns the file of a binary that a backtrace names, unless it has changed since the launch.
pub type FindBinary<'a> = &'a dyn Fn(&str) -> Option<PathBuf>;

/// Each address takes a look into its binary, and the backtraces of many ranks can follow each other.
const MAX_FRAMES: usize = 100;

/// The frames, with the innermost first.
#[derive(Debug, Clone, Default)]
pub(crate) struct Backtrace(Vec<PrintedFrame>);

#[derive(Debug, Clone)]
enum PrintedFrame {
    Source(String),
    Address { binary: String, symbol: Option<String>, offset: u64 },
}

impl Backtrace {
    /// Returns whether the line is a frame of a backtrace.
    pub(crate) fn add(&mut self, line: &str) -> bool {
        let frame = source(line).or_else(|| address(line));
        let is_frame = frame.is_some() || regex!(r"^#\d+ +0x").is_match(line);
        if self.0.len() < MAX_FRAMES {
            self.0.extend(frame);
        }
        is_frame
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Returns the innermost line of the user's code. `is_of_signal` says that a handler has printed this.
    pub(crate) fn location(&self, is_of_signal: bool, find_binary: FindBinary) -> Option<String> {
        let mut frames = Vec::new();
        // The frame after libc's first is the one that the signal has interrupted.
        let trampoline = self.0.iter().position(|frame| {
            matches!(frame, PrintedFrame::Address { binary, .. } if regex!(r"/lib(c|pthread)[.-]").is_match(binary))
        });
        for (position, frame) in self.0.iter().enumerate() {
            match frame {
                PrintedFrame::Source(location) => return Some(location.clone()),
                PrintedFrame::Address { binary, symbol, offset } => {
                    let Some(binary) = &find_binary(binary) else { continue };
                    let is_interrupted =
                        is_of_signal && trampoline.is_some_and(|it| it + 1 == position);
                    let address = PrintedAddress {
                        binary,
                        symbol: symbol.as_deref(),
                        offset: *offset,
                        is_return_address: !is_interrupted,
                    };
                    frames.extend(address.frames());
                }
            }
        }
        // In a stripped program only `_start` or `main` may have a name, and is not where it failed.
        let origin = innermost_user_frame(&frames)?.origin;
        frames.iter().find(|frame| frame.origin == origin).map(Frame::location)
    }
}

/// Reads gfortran's `at FILE:LINE`, UCX's `f()  FILE:LINE`, and a row of Intel Fortran's table.
fn source(line: &str) -> Option<PrintedFrame> {
    let (path, number) = match regex!(r"(?:^\tat |\(\)  )(.+):([1-9]\d*)$").captures(line) {
        Some(found) => (found.get(1)?, found.get(2)?),
        None => {
            let row = regex!(r"^\S+ +[0-9A-F]{16} +\S+ +(\d+) +(\S+)$").captures(line)?;
            (row.get(2)?, row.get(1)?)
        }
    };
    let is_runtime =
        regex!(r"libgfortran/|sysdeps/|/ucs/|^\./(nptl|stdlib|assert)/").is_match(path.as_str());
    (!is_runtime).then(|| PrintedFrame::Source(location(path.as_str(), number.as_str())))
}

/// Reads glibc's `BINARY(SYMBOL+OFFSET) [ADDRESS]`. A binary at a fixed address has no offset.
fn address(line: &str) -> Option<PrintedFrame> {
    let pattern = regex!(
        r"(?:\[ *\d+\] (?:func:)?|^ *\d+  )(\S.*?)(?:\((\w*)(?:\+0x([0-9a-f]+))?\))? ?\[0x([0-9a-f]+)\]$"
    );
    let found = pattern.captures(line)?;
    Some(PrintedFrame::Address {
        binary: found[1].to_owned(),
        symbol: found.get(2).filter(|it| !it.is_empty()).map(|it| it.as_str().to_owned()),
        offset: u64::from_str_radix(found.get(3).or(found.get(4))?.as_str(), 16).ok()?,
    })
}
