//! Why a file, or one of its lines, cannot be read.

use std::io;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error(
        "the file is not a log of nvidia-smi dmon, dcgmi dmon or nvidia-smi --query-gpu (with its \
         header), nor the output of SHOC, HPL, HPCG or hello_jobstep"
    )]
    Unknown,
    #[error("the file looks like {0}, but has no values")]
    Empty(&'static str),
    /// A line's number, and the rest of a sentence about that line.
    #[error("line {0} {1}")]
    Line(usize, String),
}
