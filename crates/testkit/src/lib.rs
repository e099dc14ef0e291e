//! Synthetic machines and stand-in libraries for rankwise's tests and benchmarks.

mod captured;
mod machine;
mod published;
mod random;
mod stand_in;
mod sysfs;

pub use captured::{captured, captured_file};
pub use machine::Machine;
pub use published::{dgx_1, dgx_a100, dgx_h100, frontier, grace_hopper};
pub use random::{any_allocation, any_machine, seeded};
pub use stand_in::{WORKING_GPU, build_stand_in};
pub use sysfs::write_sysfs;
