//! The site's MPI, loaded at run time.
//!
//! There are two ABIs: Open MPI's, and MPICH's, which Intel MPI, MVAPICH and Cray share. MPI's default
//! error handler aborts all ranks, so the calls return no errors.

mod abi;
mod find;
mod linking;
mod pmi;
mod span;
mod threads;
mod world;

pub use find::{
    ExpectedRank, InstalledMpi, LIBRARY_VARIABLE, StartedBy, check_launcher, init, sonames,
};
pub use linking::{LibraryFile, calls_mpi};
pub use pmi::{Pmi, abort_launch};
pub use span::{Span, SpanMut};
pub use threads::run_on_threads;
pub use world::{Reduction, World};

#[derive(Debug, Clone, PartialEq, Eq, serde::Serialize, serde::Deserialize, thiserror::Error)]
#[error("{problem}")]
pub struct Error {
    pub problem: String,
    pub advice: String,
}
