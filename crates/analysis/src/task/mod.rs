//! One task by itself: what it recorded, its results, its slow ranks, and the factors that could
//! explain its speed. A run that is no job counts as one task.

pub(crate) mod configuration;
mod data;
pub(crate) mod differences;
pub(crate) mod factors;
mod hardware;
mod rank_factors;
mod slow_ranks;
mod steps;
mod summary;
mod value;

pub(crate) use data::gpu_subject;
pub use data::{HostData, TaskData};
pub use slow_ranks::slow_ranks;
pub(crate) use slow_ranks::{SLOW_RATE, SLOW_TIME};
pub use summary::TaskSummary;
pub use value::{Basis, MetricKey, MetricValue};
