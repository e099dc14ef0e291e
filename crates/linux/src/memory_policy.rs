//! Which NUMA nodes a thread's memory comes from. The policy survives `exec`.

use std::ffi::{c_int, c_ulong};
use std::io;
use std::ptr::null;

use rankwise_model::binding::{MemoryMode, MemoryPolicy};
use rankwise_model::hardware::{CpuSet, NodeSet};

use crate::bitmask::{WORD_BITS, check, decode, encode};

const PREFERRED_MANY: c_int = 5;
const WEIGHTED_INTERLEAVE: c_int = 6;
const MEMS_ALLOWED: c_ulong = 4;
const MAX_NODES: usize = 1024;

/// Sets the calling thread's policy. A container's seccomp profile may refuse.
pub fn set(policy: &MemoryPolicy) -> io::Result<()> {
    let nodes = &policy.nodes;
    match policy.mode {
        MemoryMode::Default | MemoryMode::Unknown => set_mode(libc::MPOL_DEFAULT, nodes),
        MemoryMode::Bind => set_mode(libc::MPOL_BIND, nodes),
        MemoryMode::Interleave => set_mode(libc::MPOL_INTERLEAVE, nodes),
        MemoryMode::Preferred if nodes.len() == 1 => set_mode(libc::MPOL_PREFERRED, nodes),
        MemoryMode::Preferred => match set_mode(PREFERRED_MANY, nodes) {
            // Linux before 5.15 lacks this mode. First touch then keeps each thread's memory local.
            Err(error) if error.raw_os_error() == Some(libc::EINVAL) => {
                set(&MemoryPolicy::default())
            }
            result => result,
        },
    }
}

fn set_mode(mode: c_int, nodes: &NodeSet) -> io::Result<()> {
    let mask = encode(nodes.iter().copied());
    let bits = mask.len() * WORD_BITS;
    // SAFETY: the kernel reads one bit fewer than the given count.
    check(unsafe { libc::syscall(libc::SYS_set_mempolicy, mode, mask.as_ptr(), bits + 1) })
}

/// Returns the calling thread's policy.
pub fn own() -> MemoryPolicy {
    let (mode, nodes) = get(0).unwrap_or((-1, NodeSet::new()));
    // The high bits are flags.
    let mode = match mode & 0xff {
        libc::MPOL_DEFAULT | libc::MPOL_LOCAL => MemoryMode::Default,
        libc::MPOL_PREFERRED | PREFERRED_MANY => MemoryMode::Preferred,
        libc::MPOL_BIND => MemoryMode::Bind,
        libc::MPOL_INTERLEAVE | WEIGHTED_INTERLEAVE => MemoryMode::Interleave,
        _ => MemoryMode::Unknown,
    };
    MemoryPolicy { mode, nodes }
}

/// Returns the NUMA nodes that the cpuset allows.
pub fn allowed_nodes() -> io::Result<NodeSet> {
    Ok(get(MEMS_ALLOWED)?.1)
}

fn get(flags: c_ulong) -> io::Result<(c_int, NodeSet)> {
    let mut mode: c_int = 0;
    let mut words: [c_ulong; _] = [0; MAX_NODES / WORD_BITS];
    // SAFETY: both pointers are to live memory, and the mask has the given number of bits.
    check(unsafe {
        let mask = words.as_mut_ptr();
        libc::syscall(libc::SYS_get_mempolicy, &raw mut mode, mask, MAX_NODES, null::<u8>(), flags)
    })?;
    Ok((mode, decode(&words).collect()))
}

/// Parses the policy in a line of `numa_maps`, such as `55d0 prefer (many)=static:0-1 file=/bin/app`.
pub(crate) fn from_numa_maps(line: &str) -> Option<MemoryPolicy> {
    let line = line.replace(" (many)", "").replace("weighted ", "");
    let word = line.split_whitespace().nth(1)?;
    let (name, nodes) = word.split_once(':').unwrap_or((word, ""));
    let mode = match name.split('=').next()? {
        "default" | "local" => MemoryMode::Default,
        "prefer" => MemoryMode::Preferred,
        "bind" => MemoryMode::Bind,
        "interleave" => MemoryMode::Interleave,
        _ => return None,
    };
    Some(MemoryPolicy { mode, nodes: nodes.parse::<CpuSet>().ok()?.iter().collect() })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_of_the_kernels_spellings_is_read() {
        for (text, policy) in [
            ("default", "default"),
            ("prefer:2", "preferred:2"),
            ("prefer (many):0-1,3", "preferred:0-1,3"),
            ("bind=static|balancing:1", "bind:1"),
            ("weighted interleave:0-3", "interleave:0-3"),
        ] {
            let line = format!("55dd4f626000 {text} file=/bin/app mapped=2 N0=2");
            assert_eq!(from_numa_maps(&line).unwrap().to_string(), policy);
        }
    }
}
