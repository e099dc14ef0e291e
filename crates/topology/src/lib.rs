//! Reads a node's topology: from sysfs, from hwloc's XML, or from a file that rankwise saved.

mod error;
mod file;
mod hwloc;
mod normalize;
mod pci_ids;
mod sysfs;

pub use error::Error;
pub use file::{load, save};
pub use sysfs::{read, why_lost};
