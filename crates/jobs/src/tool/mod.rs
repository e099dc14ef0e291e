//! NVIDIA's checkers and profilers: how each wraps a rank, and what its reports say.
//!
//! A tool that wrote no summary may not have seen everything. That is inconclusive, and never clean.

mod command;
mod profiler;
mod result;
mod sanitizer;

pub(crate) use command::check_options;
pub use command::{RankReport, default_env, program};
pub use result::{RankResult, summarize};
