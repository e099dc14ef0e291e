//! What SHOC's programs print, and the `results.csv` of its driver.

mod read;
mod rows;
mod summary;
mod table;

pub(crate) use read::{Summary, Table};
pub use summary::shoc_summary;
pub use table::{shoc_table, shoc_table_of_ranks};
