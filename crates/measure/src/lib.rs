//! Measures hardware: `bench`, `check` and `hpl`. The first two run their benchmarks in the same
//! kind of worker process.

pub mod bench;
pub mod check;
pub mod hpl;
mod memory;
mod mpi_rank;
mod worker;

pub use memory::host_memory;
pub use mpi_rank::MpiRank;
pub use worker::{WorkerConfig, serve};
