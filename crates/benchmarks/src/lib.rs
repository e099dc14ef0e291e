//! Verified benchmarks, and the one harness that times them.
//!
//! Each benchmark is a folder with its driver (`mod.rs`), its data and check, its `cpu` code and its
//! kernel. `catalog.rs` lists them all.

mod assignment;
mod benchmark;
mod catalog;
mod check;
mod event;
mod failure;
mod fault;
mod harness;
mod host_matrix;
mod line_reader;
mod number;
mod random;
mod settings;
mod shape;
mod sizing;
mod team;
mod timing;

mod all_reduce;
mod bfs;
mod bus;
mod fft;
mod flops;
mod gemm;
mod launch;
mod linpack;
mod md;
mod md5;
mod memory;
mod network;
mod peer;
mod reduction;
mod scan;
mod sort;
mod spmv;
mod stencil2d;
mod storage;
mod stream;
mod stress;
mod transpose;
mod triad;

pub use all_reduce::NCCL_START;
pub use assignment::Assignment;
pub use benchmark::{Benchmark, Scope};
pub use catalog::programs;
pub use event::Event;
pub use fault::{Fault, StressFault};
pub use settings::{
    PictureFiles, Settings, ShocSize, StencilSettings, StorageSettings, StressSettings, Weights,
};
pub use shape::Shape;
