//! A helper process that measures one device, so that a driver that crashes or hangs costs only that
//! device's results. `child` and `gather` run in the worker, `parent` in the process that started it.

mod child;
mod gather;
mod janitor;
mod parent;
mod protocol;

pub use child::serve;
pub use parent::WorkerConfig;
pub(crate) use parent::{POLL_INTERVAL, is_crash, measure_device};
pub(crate) use protocol::{MpiSetup, WorkerRequest, gpu_of_device};
