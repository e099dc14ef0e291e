//! Sizes, checks and runs HPL. Rank 0 reads what HPL prints, since HPL exits 0 whatever it finds.

mod binary;
mod env;
mod preflight;
mod rank;
mod results;
mod sizing;

pub use binary::find_binary;
pub use preflight::{gpu_memory, preflight};
pub use rank::{DatFile, Hpl};
pub use sizing::{Machine, Sizing};
