//! The threads that copy. They mostly wait, so there may be more of them than cores.

use std::io;
use std::sync::LazyLock;

use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::{Error, Result};

/// This many copies at once hide a network file system's latency.
const THREADS: usize = 8;

pub(crate) fn in_parallel<T: Send>(work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    static POOL: LazyLock<Option<ThreadPool>> =
        LazyLock::new(|| ThreadPoolBuilder::new().num_threads(THREADS).build().ok());
    let no_threads =
        || Error { path: "copying".into(), problem: io::Error::other("no thread can be started") };
    POOL.as_ref().ok_or_else(no_threads)?.install(work)
}
