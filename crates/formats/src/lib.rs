//! Readers and writers for other tools' files: GPU logs, SHOC, HPL, HPCC, HPCG and hello_jobstep.

mod dmon;
mod error;
mod findings;
mod gpu_log;
mod hello_jobstep;
mod hpcg;
mod hpl;
mod item;
mod read;
mod reader;
mod shoc;
mod spreadsheet;

pub use dmon::{Columns, Dmon, Stamps};
pub use error::Error;
pub use findings::{missing_result, residual_findings, wrong_result};
pub use hello_jobstep::hello_jobstep_lines;
pub use hpl::{Dat, Grid};
pub use item::{Caveat, Figure, Item};
pub use read::read;
pub use shoc::{shoc_summary, shoc_table, shoc_table_of_ranks};
