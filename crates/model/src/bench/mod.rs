//! The results of benchmarks.

mod hpl;
mod measurement;
mod mpi_family;
mod precision;
mod role;
mod scaling;

pub use hpl::HplResult;
pub use measurement::{Better, Measurement, Rate, ShocRow, Unit, median};
pub use mpi_family::MpiFamily;
pub use precision::Precision;
pub use role::Role;
pub use scaling::{Scaling, WeakScaling, squarest};
