//! What rankwise asks of the Linux kernel, behind safe types.

mod access_list;
pub mod affinity;
mod bitmask;
mod core_times;
mod cpu_model;
mod files;
mod io_queue;
mod load;
pub mod memory_policy;
mod mounts;
pub mod network;
pub mod oom;
pub mod orphan;
pub mod page_cache;
mod pcie;
mod process;
mod rendezvous;
pub mod scheduling;
pub mod signals;
mod sysroot;
mod system;

pub use access_list::{has_access_list, is_open_to_others};
pub use core_times::CoreTimes;
pub use cpu_model::cpu_model;
pub use files::{entries, field, read_cache_bytes, read_cpus, read_text, read_value};
pub use io_queue::{IoDirection, IoQueue, IoRequest};
pub use load::{CpuTicks, MemoryUse};
pub use mounts::Mount;
pub use pcie::{best_pcie_link, pcie_capability, pcie_path};
pub use process::{
    Process, ProcessOwner, Thread, loaded_library, peak_mib_of_largest_child, process_env,
};
pub use rendezvous::Rendezvous;
pub use sysroot::Sysroot;
pub use system::{give_up_controlling_terminal, host_name, page_bytes, umask};
