//! What rankwise asks of the Linux kernel, behind safe types.

mod access_list;
pub mod affinity;
mod core_times;
pub mod memory_policy;
pub mod orphan;
mod process;
mod rendezvous;
pub mod signals;
mod sysroot;

pub use access_list::{has_access_list, is_open_to_others};
pub use core_times::CoreTimes;
pub use process::{Process, ProcessOwner, Thread, loaded_library, process_env};
pub use rendezvous::Rendezvous;
pub use sysroot::{Sysroot, entries, field, read_cache_bytes, read_cpus, read_text, read_value};

pub fn host_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

/// Arm's kernels often have 64 KiB.
pub fn page_bytes() -> usize {
    procfs::page_size() as usize
}

/// From `/proc`, since the system call would change it for a moment, for all threads.
pub fn umask() -> u32 {
    let status = read_text("/proc/self/status").unwrap_or_default();
    let octal = status.lines().find_map(|line| line.strip_prefix("Umask:"));
    octal.and_then(|octal| u32::from_str_radix(octal.trim(), 8).ok()).unwrap_or(0o077)
}
