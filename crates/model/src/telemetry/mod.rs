//! Samples of GPUs and processes, and their summaries.

mod sample;
mod summary;

pub use sample::{GpuActivity, MinMeanMax, Quantity, Sample, Source, Window, is_sampling_gap};
pub use summary::{Conditions, GpuFacts, GpuSummary, GpuUser, TimeSeries, TreeSummary};
