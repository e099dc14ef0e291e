//! Reads the binding of live ranks: of the calling process, or of ranks that are already running.

mod compute_threads;
mod findings;
mod gather;
mod observation;
mod openmp;
mod running;
mod this_rank;

pub use findings::judge;
pub use gather::gather;
pub use observation::RankObservation;
pub use running::{GpuUses, busiest_process, rank_identity, running_ranks};
pub use this_rank::this_rank;
