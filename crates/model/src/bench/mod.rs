//! The results of benchmarks.

mod hpl;
mod measurement;
mod precision;
mod ranks;
mod role;

pub use hpl::HplResult;
pub use measurement::{Better, Measurement, Rate, ShocRow, Unit, median};
pub use precision::Precision;
pub use ranks::{MpiFamily, Scaling, WeakScaling, squarest};
pub use role::Role;
