//! CPU affinity, through raw system calls, because the C library's `cpu_set_t` ends at 1,024 CPUs.

use std::ffi::c_ulong;
use std::io;

use rankwise_model::hardware::CpuSet;

use crate::bitmask::{WORD_BITS, check, decode, encode};

const MAX_CPUS: usize = 16_384;

/// Returns the affinity of a process or thread. The id 0 means the calling thread.
pub fn of(id: u32) -> io::Result<CpuSet> {
    let mut mask: [c_ulong; _] = [0; MAX_CPUS / WORD_BITS];
    // SAFETY: the kernel writes at most the given number of bytes.
    let bytes = unsafe {
        libc::syscall(libc::SYS_sched_getaffinity, id, size_of_val(&mask), mask.as_mut_ptr())
    };
    check(bytes).map(|()| decode(&mask).collect())
}

pub fn own() -> io::Result<CpuSet> {
    of(0)
}

/// Binds the calling thread. The kernel silently drops CPUs that are not in the cpuset.
pub fn set(cpus: &CpuSet) -> io::Result<()> {
    set_mask(&encode(cpus.iter()))
}

/// Returns the cpuset. It asks the kernel for every CPU, and restores the affinity at once.
pub fn widest() -> io::Result<CpuSet> {
    let before = own()?;
    set_mask(&[c_ulong::MAX; MAX_CPUS / WORD_BITS])?;
    let widest = own();
    set(&before).and(widest)
}

fn set_mask(mask: &[c_ulong]) -> io::Result<()> {
    // SAFETY: the kernel reads the given number of bytes.
    check(unsafe {
        libc::syscall(libc::SYS_sched_setaffinity, 0, size_of_val(mask), mask.as_ptr())
    })
}

/// Returns the hardware thread that the caller runs on.
pub fn current_cpu() -> u32 {
    rustix::thread::sched_getcpu() as u32
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_thread_runs_where_it_was_bound() {
        let before = own().unwrap();
        let last = CpuSet::from_iter(before.iter().last());
        set(&last).unwrap();
        assert!(before.is_subset(&widest().unwrap()));
        assert_eq!((Some(current_cpu()), own().unwrap()), (last.first(), last));
    }
}
