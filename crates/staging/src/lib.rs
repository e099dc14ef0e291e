//! Node-local scratch: inputs go there, and what the program writes comes back.
//!
//! Nothing here deletes or overwrites a file that it did not create. Copying is done
//! in this process, because a cancelled job's SIGTERM would end a `cp`.

mod baseline;
mod file;
mod inputs;
mod links;
mod listing;
mod mirror;
mod names;
mod pass;
mod scratch;
mod snapshot;

use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};

pub use baseline::Baseline;
pub use inputs::{Inputs, Visibility};
pub use mirror::{Destinations, Mirror};
pub use names::{DeletedFiles, NameClash, resolve_names};
pub use scratch::ScratchDir;

/// This many copies at once hide a network file system's latency.
const THREADS: usize = 8;

#[derive(Debug, thiserror::Error)]
#[error("{}: {problem}", path.display())]
pub struct Error {
    path: PathBuf,
    problem: io::Error,
}

pub type Result<T> = std::result::Result<T, Error>;

/// Lets another thread end a copy, also in the middle of a file.
#[derive(Debug, Default)]
pub struct Interrupt(AtomicBool);

impl Interrupt {
    pub fn raise(&self) {
        self.0.store(true, Ordering::Relaxed);
    }

    fn check(&self) -> io::Result<()> {
        if self.0.load(Ordering::Relaxed) {
            return Err(io::Error::other("the copy was interrupted"));
        }
        Ok(())
    }
}

/// Names the file that an error is about.
fn at<E: Into<io::Error>>(path: &Path) -> impl FnOnce(E) -> Error {
    move |problem| Error { path: path.to_owned(), problem: problem.into() }
}

/// Runs `work` on threads that mostly wait, of which there may be more than cores.
fn in_parallel<T: Send>(work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    static POOL: std::sync::LazyLock<Option<rayon::ThreadPool>> = std::sync::LazyLock::new(|| {
        rayon::ThreadPoolBuilder::new().num_threads(THREADS).build().ok()
    });
    let no_threads =
        || Error { path: "copying".into(), problem: io::Error::other("no thread can be started") };
    POOL.as_ref().ok_or_else(no_threads)?.install(work)
}
