//! Carries what a command prints to its log, and to the terminal.
//!
//! Each stream gets a pipe and not the log file itself. Otherwise `echo > /dev/stderr` would truncate
//! the log, a failed write would go unnoticed, and one stream's text would land inside another's lines.

mod capture;
mod echo;
mod lines;
mod log;

pub(crate) use capture::{CapturedOutput, OutputCapture};
pub(crate) use echo::Echo;
pub(crate) use lines::Writer;
pub(crate) use log::LogWriter;
pub(crate) use rankwise_supervisor::frames::Stream;
