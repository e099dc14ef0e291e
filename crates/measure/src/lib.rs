//! Measures hardware: `bench`, `check` and `hpl`.

mod bench;
pub mod check;
mod device;
pub mod hpl;
mod memory;
mod peers;
mod worker;

pub use bench::{BenchRequest, Progress, bench};
pub use memory::host_memory;
pub use peers::Peers;
pub use worker::{Workers, serve};
